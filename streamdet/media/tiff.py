"""The pages of a TIFF file, at full depth."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from streamdet.errors import InputError
from streamdet.media.pixels import DecodedImage, check_size, to_picture, too_many_bands

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_COLOUR_BANDS = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.CFA: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


def tiff_pictures(file: BinaryIO, max_pixels: int) -> Iterator[DecodedImage]:
    """Yield every page but thumbnails and masks, in file order."""
    with tifffile.TiffFile(file, is_scanimage=False) as tiff:
        if not tiff.pages:
            raise InputError("it is cut short before its first page; copy it again")
        first = tiff.pages.first
        if len(tiff.pages) == 1 and (tiff.is_imagej or tiff.is_shaped):
            # Large ImageJ stacks describe one page, and the others follow it bare.
            series = tiff.series[0]
            if series.size > first.size and first.is_final:
                _check(first, max_pixels)
                for index in range(series.size // first.size):
                    tiff.filehandle.seek(first.dataoffsets[0] + index * first.nbytes)
                    dtype = np.dtype(series.dtype).newbyteorder(tiff.byteorder)
                    samples = tiff.filehandle.read_array(dtype, first.size)
                    yield _picture(first, samples.reshape(first.shape))
                return
        for entry in tiff.pages:
            page = entry.aspage()
            if len(tiff.pages) == 1 or not (page.is_reduced or page.is_mask):
                _check(page, max_pixels)
                yield _picture(page, page.asarray(maxworkers=1))
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
            raise InputError(f"it is cut short after page {len(tiff.pages)}; copy it again")


def _check(page: Any, max_pixels: int) -> None:
    check_size(page.imagelength, page.imagewidth, max_pixels)
    check_size(page.tilelength * page.tiledepth, page.tilewidth, max_pixels)
    if page.imagedepth > 1:
        raise InputError(f"it is a volume {page.imagedepth} slices deep; save a page a slice")
    bands = _COLOUR_BANDS.get(page.photometric)
    if bands is None or (page.photometric == PHOTOMETRIC.YCBCR and not _is_jpeg(page)):
        space = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"its colour space is {space}; save it as grey or RGB")
    # GDAL and others write plain colour as three grey bands.
    if page.samplesperpixel - _has_alpha(page) not in (bands, 3, 4):
        raise InputError(too_many_bands(page.samplesperpixel))
    if page.samplesperpixel == 4 and bands == 1 and not _has_alpha(page):
        raise InputError(too_many_bands(4))


def _has_alpha(page: Any) -> bool:
    return any(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples[-1:])


def _is_jpeg(page: Any) -> bool:
    return page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)


def _picture(page: Any, samples: np.ndarray) -> DecodedImage:
    if page.axes.startswith("S"):
        samples = np.moveaxis(samples, 0, -1)
    samples = np.atleast_3d(samples)
    bands = samples.shape[2] - _has_alpha(page)
    colour, alpha = samples[..., :bands], samples[..., bands:]
    white = 1 if samples.dtype.kind == "f" else 2**page.bitspersample - 1
    if page.photometric == PHOTOMETRIC.PALETTE:
        table = page.colormap.T
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        colour = table[colour[..., 0].astype(np.intp)]
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = ~colour if colour.dtype.kind in "bi" else white - colour
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        light = (white - colour[..., :3]) * (1 - colour[..., 3:] / white)
        colour = (light if white == 1 else light.round()).astype(samples.dtype)
    colour = colour[..., :3]  # a fourth band that is not alpha is padding or infrared
    if alpha.size:
        colour = np.concatenate([colour, alpha], axis=2)
    return to_picture(colour, rgb=True, orientation=page.tags.valueof("Orientation", 1))
