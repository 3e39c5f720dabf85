//! A round of what people do: deploys, rollbacks, restarts, pauses, seeks and resubmissions. After
//! each, it waits until all is quiet, and notes what `status` says.

use std::fs;
use std::time::Instant;

use eventbus::{Admin, DeadLetterFilter, Health, Seek};
use eventbus_tests::bank::{Audit, Fault, Note, Observer, Release, Role};

use super::cluster::Cluster;
use super::history::Tail;
use super::{Size, TURN, Watchdog, checker, conclude};

/// Each step meets at least this many new events.
const EVENTS_PER_STEP: usize = 150;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// One node is replaced by one of any release.
    Replace(Role),
    Deploy,
    /// The workers go back to the first release, while the publishers stay ahead.
    RollBack,
    /// A rename is deployed without `renamed_from`, and then with it.
    RenameLate,
    SeekAndTakeItBack,
    Resubmit,
    Kill,
}

struct Operator {
    cluster: Cluster,
    tail: Tail,
    admin: Admin,
    /// Those that may be deployed, besides the first.
    releases: Vec<Release>,
}

/// Plays so many shuffled hands of every step.
pub async fn play(mut cluster: Cluster, hands: usize) {
    use Step::*;
    let (_turn, began) = (TURN.lock().await, Instant::now());
    let hand = [
        Replace(Role::Worker),
        Replace(Role::Publisher),
        Deploy,
        Deploy,
        RollBack,
        SeekAndTakeItBack,
        Resubmit,
        Kill,
    ];
    let mut steps = hand.repeat(hands);
    steps.push(RenameLate);
    cluster.rng.shuffle(&mut steps);
    cluster.site.operated = true;
    cluster.start_nodes().await;
    let (tail, admin) =
        (Tail::of(&cluster.site.journal()), Admin::connect(&cluster.pool).await.unwrap());
    let mut operator =
        Operator { cluster, tail, admin, releases: vec![Release::Second, Release::Third] };
    for &step in &steps {
        println!("{step:?}");
        operator.take(step).await;
        if !operator.audit().await {
            break;
        }
        if operator.cluster.has_only_first_workers() {
            operator.cluster.replace_one(Role::Worker, Release::Second).await;
        }
    }
    operator.cluster.stop_nodes(Role::Publisher).await;
    operator.audit().await;
    operator.resubmit().await;
    let size = Size { events: steps.len() * EVENTS_PER_STEP, faults: hands };
    conclude(operator.cluster, operator.tail, size, began).await;
}

impl Operator {
    async fn take(&mut self, step: Step) {
        let newer = *self.cluster.rng.choice(&self.releases).unwrap();
        let any = if self.cluster.rng.u8(..3) == 0 { Release::First } else { newer };
        match step {
            Step::SeekAndTakeItBack => return self.seek_and_take_it_back().await,
            Step::RenameLate => return self.rename_late().await,
            _ => self.publish().await,
        }
        // Each node is replaced in the middle of its work.
        let green_light = self.cluster.site.green_light();
        fs::write(&green_light, "").unwrap();
        match step {
            Step::Replace(role) => self.cluster.replace_one(role, any).await,
            Step::Deploy => self.cluster.replace_all(Role::Worker, newer).await,
            Step::RollBack => {
                self.cluster.replace_one(Role::Publisher, newer).await;
                self.cluster.replace_all(Role::Worker, Release::First).await;
            }
            Step::Kill => self.cluster.inflict(Fault::KillWorker).await,
            _ => self.resubmit().await,
        }
        self.publish().await;
    }

    /// Lets the publishers commit some events, and stops them.
    async fn publish(&mut self) {
        self.tail.catch_up();
        let (goal, mut watchdog) = (self.tail.committed + EVENTS_PER_STEP, Watchdog::new());
        fs::write(self.cluster.site.green_light(), "").unwrap();
        while self.tail.committed < goal {
            assert!(watchdog.sees_progress(self.tail.committed).await, "the publishers are stuck");
            self.tail.catch_up();
        }
        fs::remove_file(self.cluster.site.green_light()).unwrap();
    }

    async fn rename_late(&mut self) {
        // Side by side, the two IDs would rightly both handle each event.
        for release in [Release::Forgetful, Release::Mended] {
            self.cluster.stop_nodes(Role::Worker).await;
            self.publish().await;
            self.cluster.replace_all(Role::Worker, release).await;
            self.publish().await;
        }
        self.releases.push(Release::Mended);
        // An old worker that came before the takeover would rightly run the old ID.
        let is_over =
            async || self.admin.status().await.unwrap().consumers.iter().all(|it| !it.orphaned);
        let mut watchdog = Watchdog::new();
        while !is_over().await && watchdog.sees_progress(0).await {}
    }

    /// The last seek is to where the consumer stood, so nothing may be lost or repeated.
    async fn seek_and_take_it_back(&mut self) {
        self.audit().await;
        self.cluster.stop_nodes(Role::Publisher).await;
        let mut watchdog = Watchdog::new();
        let head = loop {
            let status = self.admin.status().await.unwrap();
            if status.consumers.iter().all(|it| it.backlog == 0) || !watchdog.sees_progress(0).await
            {
                break status.head;
            }
        };
        let consumers = ["fifo", "keyed", "unordered", "debit"];
        for id in consumers {
            self.admin.pause(id).await.unwrap();
        }
        self.cluster.replace_all(Role::Publisher, Release::First).await;
        self.publish().await;
        for id in consumers {
            let mut slips = [Seek::Earliest, Seek::Latest];
            self.cluster.rng.shuffle(&mut slips);
            for to in slips.into_iter().chain([Seek::Position(head + 1)]) {
                self.admin.seek(id, to).await.unwrap();
            }
            self.admin.resume(id).await.unwrap();
        }
    }

    async fn resubmit(&mut self) {
        self.tail.catch_up();
        for serial in &self.tail.refused {
            fs::write(self.cluster.site.pardon(*serial), "").unwrap();
        }
        self.admin.resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    }

    /// Waits until `status` agrees with the journal or nothing moves any more, notes what it says
    /// then, and says whether it agreed.
    async fn audit(&mut self) -> bool {
        let mut watchdog = Watchdog::new();
        loop {
            let audits = ask(&self.admin, &self.cluster.pool, &mut self.tail).await;
            let is_true = |it: &Audit| checker::status::is_true(it, &self.tail.lines);
            let agrees = audits.iter().all(is_true);
            // With a capable worker, failing is only a moment of the handover.
            let is_quiet =
                self.cluster.has_only_first_workers() || audits.iter().all(|it| it.backlog == 0);
            let progress = Observer::ALL.map(|it| self.tail.handled_by(it)).iter().sum();
            if agrees && is_quiet || !watchdog.sees_progress(progress).await {
                audits.into_iter().for_each(|it| self.cluster.journal.note(Note::Status(it)));
                return agrees && is_quiet;
            }
        }
    }
}

pub async fn ask(admin: &Admin, pool: &sqlx::PgPool, tail: &mut Tail) -> [Audit; 3] {
    let status = admin.status().await.unwrap();
    let count = sqlx::query_scalar::<_, i64>("select count(*) from placed_order");
    let placed = count.fetch_one(pool).await.unwrap() as usize;
    tail.catch_up();
    Observer::ALL.map(|observer| {
        let own = || status.consumers.iter().filter(|it| it.id.starts_with(observer.id()));
        Audit {
            observer,
            lines: tail.lines.len(),
            placed,
            backlog: own().map(|it| it.backlog as usize).sum(),
            dead_letters: own().map(|it| it.dead_letters as usize).sum(),
            failing: own().any(|it| it.health == Health::Failing),
            paused: own().any(|it| it.paused),
        }
    })
}
