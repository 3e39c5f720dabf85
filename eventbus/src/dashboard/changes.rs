//! Changes to many dead letters: what each question counted, and how far each answer has come.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::words::{counted, number};
use eventbus::{Admin, DeadLetterChange, DeadLetterSelection};

/// A selection holds every reference in it, so few are kept. An older one is selected again.
const SELECTIONS_KEPT: usize = 8;
const FINISHED_KEPT: usize = 32;
const FINISHED_SHOWN_FOR: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Changes {
    asked: Mutex<VecDeque<(String, DeadLetterSelection)>>,
    /// Newest first.
    jobs: Mutex<VecDeque<Job>>,
}

/// One change to one selection, in a task of its own.
#[derive(Clone)]
pub(super) struct Job {
    pub digest: String,
    change: DeadLetterChange,
    total: u64,
    progress: watch::Receiver<Progress>,
}

#[derive(Clone, Default)]
pub(super) struct Progress {
    pub changed: u64,
    pub finished_at: Option<SystemTime>,
    pub error: Option<String>,
}

/// How a change is named.
pub(super) struct Verb {
    pub path: &'static str,
    pub order: &'static str,
    pub running: &'static str,
    pub done: &'static str,
}

impl Verb {
    pub fn of(change: DeadLetterChange) -> Self {
        let (path, order, running, done) = match change {
            DeadLetterChange::Resubmit => ("resubmit", "Resubmit", "Resubmitting", "Resubmitted"),
            DeadLetterChange::Discard => ("discard", "Discard", "Discarding", "Discarded"),
        };
        Self { path, order, running, done }
    }

    /// `Discarded 2 dead letters.`
    pub fn report(&self, changed: u64, total: u64) -> String {
        let done = format!("{} {}.", self.done, counted(changed, "dead letter"));
        match total.saturating_sub(changed) {
            0 => done,
            gone => format!("{done} {} had already been resubmitted or discarded.", number(gone)),
        }
    }
}

impl Changes {
    /// Keeps what a question has counted, and returns the digest that its answer must give.
    pub fn remember(&self, selection: DeadLetterSelection) -> String {
        let (digest, mut asked) = (selection.digest(), self.asked.lock());
        asked.retain(|(it, _)| *it != digest);
        asked.push_front((digest.clone(), selection));
        asked.truncate(SELECTIONS_KEPT);
        digest
    }

    pub fn recall(&self, digest: &str) -> Option<DeadLetterSelection> {
        self.asked.lock().iter().find(|(it, _)| it == digest).map(|(_, it)| it.clone())
    }

    /// The job that an earlier, equal answer started, unless it has failed.
    pub fn job(&self, change: DeadLetterChange, digest: &str) -> Option<Job> {
        self.jobs.lock().iter().find(|it| it.serves(change, digest)).cloned()
    }

    /// Starts the change, or joins the job that is already making it.
    pub fn start(
        &self,
        admin: &Admin,
        change: DeadLetterChange,
        selection: DeadLetterSelection,
    ) -> Job {
        let (digest, mut jobs) = (selection.digest(), self.jobs.lock());
        if let Some(job) = jobs.iter().find(|it| it.serves(change, &digest)) {
            return job.clone();
        }
        let (admin, (report, progress)) = (admin.clone(), watch::channel(Progress::default()));
        let job = Job { digest, change, total: selection.count(), progress };
        tokio::spawn(async move {
            let note = |changed| report.send_modify(|it| it.changed = changed);
            let outcome = admin.change_dead_letters(&selection, change, note).await;
            report.send_modify(|it| {
                it.finished_at = Some(SystemTime::now());
                match outcome {
                    Ok(changed) => it.changed = changed,
                    Err(error) => it.error = Some(error.to_string()),
                }
            });
        });
        jobs.push_front(job.clone());
        let mut finished = 0;
        jobs.retain(|it| {
            let is_running = it.progress().finished_at.is_none();
            finished += usize::from(!is_running);
            is_running || finished <= FINISHED_KEPT
        });
        job
    }

    /// The jobs that are running or have just finished, newest first.
    pub fn recent(&self) -> Vec<Job> {
        let is_old = |at: SystemTime| at.elapsed().is_ok_and(|age| age > FINISHED_SHOWN_FOR);
        let jobs = self.jobs.lock();
        jobs.iter().filter(|it| !it.progress().finished_at.is_some_and(is_old)).cloned().collect()
    }
}

impl Job {
    fn serves(&self, change: DeadLetterChange, digest: &str) -> bool {
        self.change == change && self.digest == digest && self.progress().error.is_none()
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn progress(&self) -> Progress {
        self.progress.borrow().clone()
    }

    /// How many it changed, if it succeeds within this time.
    pub async fn count_within(&mut self, time: Duration) -> Option<u64> {
        let finished = self.progress.wait_for(|it| it.finished_at.is_some());
        let progress = tokio::time::timeout(time, finished).await.ok()?.ok()?;
        progress.error.is_none().then_some(progress.changed)
    }

    pub fn describe(&self, progress: &Progress) -> String {
        let (verb, so_far) = (Verb::of(self.change), number(progress.changed));
        let all = counted(self.total, "dead letter");
        match (&progress.error, progress.finished_at) {
            (Some(error), _) => format!("{} {all} stopped after {so_far}: {error}", verb.running),
            (None, Some(_)) => verb.report(progress.changed, self.total),
            (None, None) => format!("{} {all}: {so_far} so far.", verb.running),
        }
    }
}
