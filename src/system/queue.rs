//! Background work: jobs under keys, each run at its time on threads that live only while there is work.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::lock::Mutex;

/// A job that finds no room is dropped, so each kind must be one that is asked for again.
const WAITING_MAX: usize = 100_000;
/// How long a thread waits for another job, so that a busy program does not start one for each.
const LINGER: Duration = Duration::from_secs(1);
/// A longer delay would overflow an `Instant`.
const DELAY_MAX: Duration = Duration::from_secs(u32::MAX as u64);

/// It returns the pause after which it is to run again, if it is.
type Job = Box<dyn FnMut() -> Option<Duration> + Send>;
/// When a job is due, and a number that tells two of one time apart.
type Slot = (Instant, u64);

/// A key has at most one job waiting and one running. A slow job holds up only its own key, until
/// all the threads are taken.
pub(crate) struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    name: &'static str,
    threads_max: usize,
    state: Mutex<State<K>>,
    /// Wakes a thread for a job.
    added: Condvar,
    /// Wakes those who wait for jobs to end.
    ended: Condvar,
}

struct State<K> {
    waiting: BTreeMap<Slot, (K, Job)>,
    slots: HashMap<K, Slot>,
    running: HashSet<K>,
    count: u64,
    threads: usize,
    is_closed: bool,
}

impl<K: Clone + Eq + Hash + Send + 'static> Queue<K> {
    pub fn new(name: &'static str, threads_max: usize) -> Self {
        let (waiting, slots, running) = Default::default();
        let state =
            Mutex::new(State { waiting, slots, running, count: 0, threads: 0, is_closed: false });
        let (added, ended) = Default::default();
        Self(Arc::new(Shared { name, threads_max, state, added, ended }))
    }

    /// Does nothing if a job is waiting under the key already.
    pub fn add(
        &self,
        key: K,
        delay: Duration,
        job: impl FnMut() -> Option<Duration> + Send + 'static,
    ) {
        let mut state = self.0.state.lock();
        if let Some(refused) = state.insert(key, delay, Box::new(job)) {
            // A job's captures may use this queue as they are dropped.
            drop(state);
            return drop(refused);
        }
        self.0.staff(&mut state);
    }

    /// Drops the job that waits under a key.
    pub fn remove(&self, key: &K) {
        let mut state = self.0.state.lock();
        let job = state.slots.remove(key).and_then(|slot| state.waiting.remove(&slot));
        drop(state);
        drop(job);
    }

    /// Waits until a key has no job, for a while at most. Returns whether it had one.
    pub fn wait_for(&self, key: &K, patience: Duration) -> bool {
        let has_job =
            |state: &State<K>| state.running.contains(key) || state.slots.contains_key(key);
        let state = self.0.state.lock();
        has_job(&state).then(|| self.0.wait_while(state, patience, has_job)).is_some()
    }

    /// Waits a while for the jobs that are running or due by then, drops the rest, and takes no more.
    pub fn close(&self, patience: Duration) {
        let end = Instant::now() + patience.min(DELAY_MAX);
        let is_busy = |state: &State<K>| {
            !state.running.is_empty()
                || state.waiting.keys().next().is_some_and(|(due, _)| *due <= end)
        };
        let mut state = self.0.wait_while(self.0.state.lock(), patience, is_busy);
        state.is_closed = true;
        state.slots.clear();
        let jobs = std::mem::take(&mut state.waiting);
        drop(state);
        self.0.added.notify_all();
        drop(jobs);
    }
}

impl<K: Clone + Eq + Hash + Send + 'static> Shared<K> {
    /// Sees that some thread is free to watch for the next job.
    fn staff(self: &Arc<Self>, state: &mut State<K>) {
        if state.threads > state.running.len() {
            self.added.notify_one();
        } else if state.threads < self.threads_max {
            let shared = Arc::clone(self);
            let thread = std::thread::Builder::new().name(self.name.to_owned());
            state.threads += usize::from(thread.spawn(move || shared.work()).is_ok());
        }
    }

    fn work(self: Arc<Self>) {
        while let Some((key, mut job)) = self.next() {
            // A panic has been reported by its hook.
            let pause = catch_unwind(AssertUnwindSafe(&mut job)).ok().flatten();
            let again = pause.zip(Some(job));
            let mut state = self.state.lock();
            state.running.remove(&key);
            let refused = again.and_then(|(pause, job)| state.insert(key, pause, job));
            drop(state);
            drop(refused);
            self.ended.notify_all();
        }
    }

    /// `None` tells the thread to end.
    fn next(self: &Arc<Self>) -> Option<(K, Job)> {
        let (mut state, leaves_at) = (self.state.lock(), Instant::now() + LINGER);
        loop {
            let now = Instant::now();
            let mut free =
                state.waiting.iter().filter(|(_, (key, _))| !state.running.contains(key));
            let slot = free.next().map(|(slot, _)| *slot);
            if let Some((key, job)) =
                slot.filter(|(due, _)| *due <= now).and_then(|it| state.waiting.remove(&it))
            {
                state.slots.remove(&key);
                state.running.insert(key.clone());
                if !state.waiting.is_empty() {
                    self.staff(&mut state);
                }
                return Some((key, job));
            }
            let is_spare = slot.is_none() || state.threads > state.running.len() + 1;
            if state.is_closed || (is_spare && now >= leaves_at) {
                state.threads -= 1;
                // Another thread may not know of the job that this one was watching for.
                self.added.notify_one();
                return None;
            }
            let wait = slot.map_or(LINGER, |(due, _)| LINGER.min(due - now));
            (state, _) =
                self.added.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State<K>>,
        patience: Duration,
        condition: impl Fn(&State<K>) -> bool,
    ) -> MutexGuard<'a, State<K>> {
        let waited =
            self.ended.wait_timeout_while(state, patience.min(DELAY_MAX), |state| condition(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

impl<K: Clone + Eq + Hash> State<K> {
    /// Gives back a job that it does not take.
    fn insert(&mut self, key: K, delay: Duration, job: Job) -> Option<Job> {
        if self.is_closed || self.waiting.len() >= WAITING_MAX || self.slots.contains_key(&key) {
            return Some(job);
        }
        self.count += 1;
        let slot = (Instant::now() + delay.min(DELAY_MAX), self.count);
        self.slots.insert(key.clone(), slot);
        self.waiting.insert(slot, (key, job));
        None
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn a_stalled_job_holds_up_only_its_own_key() {
        let (queue, (release, released), (report, reports)) =
            (Queue::new("test", 2), channel(), channel());
        let job = |name: &'static str| {
            let report = report.clone();
            move || report.send(name).ok().and(None)
        };
        let started = job("stalled");
        queue.add(1, Duration::ZERO, move || started().or_else(|| released.recv().ok().and(None)));
        assert_eq!(reports.recv(), Ok("stalled"));
        queue.add(1, Duration::ZERO, job("after it"));
        queue.add(1, Duration::ZERO, job("one too many"));
        queue.add(2, Duration::from_millis(20), job("beside it"));
        assert_eq!(reports.recv(), Ok("beside it"));
        release.send(()).unwrap();
        queue.wait_for(&1, LONG);
        assert_eq!(Vec::from_iter(reports.try_iter()), ["after it"]);
    }

    #[test]
    fn a_job_repeats_when_it_asks_to_and_a_panic_costs_no_thread() {
        let (queue, (report, reports)) = (Queue::new("test", 1), channel());
        queue.add(0, Duration::ZERO, || panic!("on purpose"));
        let mut left = 3;
        queue.add(1, Duration::ZERO, move || {
            left -= 1;
            report.send(left).ok().filter(|()| left > 0).map(|()| Duration::from_millis(1))
        });
        assert_eq!(Vec::from_iter(reports), [2, 1, 0]);
    }

    #[test]
    fn removing_and_closing_drop_the_jobs_that_wait() {
        let (queue, held) = (Queue::new("test", 1), Arc::new(()));
        let add = |key| {
            let held = Arc::clone(&held);
            queue.add(key, LONG, move || Some(LONG * Arc::strong_count(&held) as u32));
        };
        [1, 2].into_iter().for_each(add);
        queue.remove(&1);
        assert_eq!(Arc::strong_count(&held), 2);
        queue.close(LONG / 2);
        add(3);
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
