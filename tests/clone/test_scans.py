import pytest

from app.clone.scans import BEFORE_FIRST, Checkpoint, ScanPage, advanced, plan_scan

COPIED = Checkpoint("monday", 100, whole=True)


@pytest.mark.parametrize(
    ("mode", "stamped", "since", "removes"),
    [
        (None, True, "monday", False),
        ("Ongoing", True, "monday", False),
        ("Initial", True, None, False),
        ("TrueUp", True, None, True),
        ("Ongoing", False, None, True),
    ],
)
def test_what_each_mode_reads_and_removes_of_a_copied_table(mode, stamped, since, removes):
    scan = plan_scan(mode, COPIED, "tuesday", 0, stamped=stamped)
    assert (scan.since, scan.removes, scan.high) == (since, removes, 100)


def test_a_first_copy_can_be_continued_after_every_page():
    scan = plan_scan(None, Checkpoint(), "tuesday", 0, stamped=True)

    scan, checkpoint = advanced(scan, Checkpoint(), ScanPage(BEFORE_FIRST, 2, {1: {}, 2: {}}))
    assert checkpoint == Checkpoint("tuesday", 2)

    assert advanced(scan, checkpoint, ScanPage(2, None, {}))[1] == Checkpoint("tuesday", 2, whole=True)


def test_a_later_scan_moves_the_checkpoint_only_at_its_end():
    scan = plan_scan(None, COPIED, "tuesday", 0, stamped=True)

    scan, checkpoint = advanced(scan, COPIED, ScanPage(BEFORE_FIRST, 101, {7: {}, 101: {}}))
    assert checkpoint == COPIED

    assert advanced(scan, checkpoint, ScanPage(101, None, {}))[1] == Checkpoint("tuesday", 101, whole=True)


def test_only_new_rows_count_against_the_cap_and_reaching_it_leaves_the_copy_open():
    scan = plan_scan(None, COPIED, "tuesday", 2, stamped=True)

    scan, checkpoint = advanced(scan, COPIED, ScanPage(BEFORE_FIRST, 102, {7: {}, 101: {}, 102: {}}))

    assert (scan.room, checkpoint) == (0, Checkpoint("tuesday", 102))
