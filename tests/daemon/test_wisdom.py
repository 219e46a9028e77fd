from streamdet.daemon.wisdom import load_wisdom, save_wisdom
from streamdet.detection.plans import export_wisdom


def test_wisdom_replaces_wisdom_and_no_other_file(bank, tmp_path, caplog):
    bank.save(path := tmp_path / "bank.npz")
    load_wisdom(path)
    save_wisdom(path)
    assert path.read_bytes() == bank.to_bytes()
    assert "it is not FFTW wisdom" in caplog.text

    (path := tmp_path / "wisdom").write_bytes(export_wisdom()[:20])
    save_wisdom(path)
    assert path.read_bytes() == export_wisdom()
