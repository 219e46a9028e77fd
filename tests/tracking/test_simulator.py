import numpy as np

from streamdet import simulator
from streamdet.simulator import Simulator


def test_a_frame_depends_on_the_seed_and_the_index_alone():
    first, second = Simulator(3), Simulator(3)
    first.frame(1)
    np.testing.assert_array_equal(first.frame(7), second.frame(7))
    assert (first.frame(7) != Simulator(4).frame(7)).mean() > 0.9


def test_objects_are_drawn_in_their_boxes_and_nowhere_else():
    sensor, empty = Simulator(), Simulator(actors=[])
    for index in range(0, 400, 37):
        change = np.abs(sensor.frame(index).astype(int) - empty.frame(index))
        for box in sensor.truth(index):
            top, left = round(box.top), round(box.left)
            inside = change[top : top + simulator.BOX_SIZE, left : left + simulator.BOX_SIZE]
            assert (inside > 20).sum() > 300
            inside[:] = 0
        assert change.max() < 30


def test_an_object_faces_the_way_that_it_moves():
    up_and_right = simulator.Actor("tank", lambda t: (100 + t, 100 - t))
    assert round(up_and_right.box(0).aspect) == 45
