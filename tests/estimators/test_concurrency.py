"""The same bits for any thread count, in threads, joblib workers and forked children."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from estimators.planted import fingerprint, in_batches, planted, with_gaps
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal

import tensoratoms as ta
from tensoratoms.kernels import threads

# Large enough that a step is cut into several tasks.
SAMPLES = planted((32, 24, 8), 400, noise=0.1)[0].astype(np.float32)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.5, "center": True}], ids=str)
def test_the_thread_count_changes_no_bit(estimator, order, missing, options, monkeypatch):
    monkeypatch.setattr(threads, "TASK_WORK", 2000)
    shape = {1: (600,), 2: (30, 20), 3: (10, 12, 5), 4: (5, 6, 4, 5)}[order]
    samples = with_gaps(planted(shape, 150, noise=0.1)[0], missing).astype(np.float32)
    one, many = (
        estimator(3, tol=0.05, max_epochs=2, random_state=0, n_jobs=n_jobs, **options).fit(samples)
        for n_jobs in (1, 5)
    )
    assert fingerprint(one) == fingerprint(many)
    assert_array_equal(one.transform(samples), many.transform(samples))
    assert one.score(samples) == many.score(samples)


def learned(estimator, seed=0):
    model = estimator(3, init="random", random_state=seed, n_jobs=2).fit(in_batches(SAMPLES, 200))
    return fingerprint(model.partial_fit(SAMPLES[:3])), model.transform(SAMPLES).tobytes()


def test_python_threads(estimator):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(learned, [estimator] * 4, range(4))) == [learned(estimator, n) for n in range(4)]


def test_threads_may_share_a_fitted_model(estimator):
    model = estimator(3, alpha=0.1, max_epochs=1, n_jobs=2).fit(SAMPLES)
    with ThreadPoolExecutor(4) as pool:
        codes = np.concatenate(list(pool.map(model.transform, in_batches(SAMPLES, 25))))
    assert_array_equal(codes, np.concatenate([model.transform(batch) for batch in in_batches(SAMPLES, 25)]))


def test_joblib_workers():
    models = [kind(3, init="random", max_epochs=1, random_state=0) for kind in (ta.OnlineTucker, ta.OnlineCP)]
    expected = [fingerprint(model.fit(SAMPLES[:20])) for model in models]
    fitted = Parallel(2, timeout=300)(delayed(model.fit)(SAMPLES[:20]) for model in models)
    assert list(map(fingerprint, fitted)) == expected


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_child_that_is_forked_while_the_pool_is_in_use(estimator):
    expected, context = learned(estimator), multiprocessing.get_context("fork")

    def child():
        assert learned(estimator) == expected

    process = context.Process(target=child, daemon=True)
    estimator(3, init="random", n_jobs=2, callback=lambda _: process.start() or True).fit(SAMPLES)
    process.join(120)
    assert process.exitcode == 0


def test_a_stopped_fit_leaves_no_reader_behind(estimator, tmp_path):
    np.save(tmp_path / "data.npy", SAMPLES)
    mapped = np.load(tmp_path / "data.npy", mmap_mode="r")

    def interrupt(progress):
        raise KeyboardInterrupt

    model, before = estimator(3, init="random", batch_size=10, callback=interrupt), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        model.fit(mapped)
    assert model.n_samples_seen_ == 10
    assert not [thread for thread in set(threading.enumerate()) - before if "reader" in thread.name]
