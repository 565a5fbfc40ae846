//! Taking and summarizing timings.

use std::time::{Duration, Instant};

use crate::Result;

#[derive(Default)]
pub struct Timings(Vec<Duration>);

impl Timings {
    pub fn time<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let output = work()?;
        self.0.push(started.elapsed());
        Ok(output)
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// In milliseconds.
    pub fn percentile(&mut self, percent: usize) -> f64 {
        self.0.sort_unstable();
        self.0[self.0.len() * percent / 100].as_secs_f64() * 1e3
    }

    pub fn median(&mut self) -> f64 {
        self.percentile(50)
    }
}

/// The median milliseconds of `work` on each of two subjects, taken by turns so that a change in
/// the machine's mood falls on both.
pub fn medians<S>(
    subjects: &[S; 2],
    rounds: usize,
    mut work: impl FnMut(&S, &mut Timings) -> Result,
) -> Result<[f64; 2]> {
    let mut timings = [Timings::default(), Timings::default()];
    for _ in 0..rounds {
        subjects
            .iter()
            .zip(&mut timings)
            .try_for_each(|(subject, timings)| work(subject, timings))?;
    }
    Ok(timings.map(|mut timings| timings.median()))
}

/// Runs `work` on some threads at once, each with its number.
pub fn in_parallel<T: Send>(
    threads: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> =
            (0..threads).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| "a thread panicked")?).collect()
    })
}

/// Waits a while for the machine to be idle, so that one store's compaction does not slow the next.
pub fn settle() -> Result {
    let busy_ticks = || -> Result<u64> {
        let totals = std::fs::read_to_string("/proc/stat")?;
        totals.split_whitespace().skip(1).take(3).map(|ticks| Ok(ticks.parse::<u64>()?)).sum()
    };
    for _ in 0..50 {
        let before = busy_ticks()?;
        std::thread::sleep(Duration::from_millis(100));
        if busy_ticks()? <= before + 1 {
            break;
        }
    }
    Ok(())
}
