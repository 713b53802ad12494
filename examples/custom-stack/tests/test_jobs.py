from research import gpu


def test_handwritten_jobs_fit(assert_jobs_fit):
    assert_jobs_fit(gpu, "jobs", fail_on="warning")
