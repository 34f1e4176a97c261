import logging

from affstore import progress


def test_a_long_step_says_how_far_the_work_is_where_there_is_no_terminal(monkeypatch, caplog, until):
    monkeypatch.setattr(progress, "_FIRST_PAUSE", 0.01)

    def steps():
        yield "quick"
        until(lambda: "Fitting: 1 of 2 done after" in caplog.text, 10)
        yield "slow"

    with caplog.at_level(logging.INFO, "affstore"):
        assert list(progress.track(steps(), "Fitting", 2)) == ["quick", "slow"]
