//! Repeating a test in the hostile mode, once for each seed.

use std::fmt::Write as _;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt as _;
use parking_lot::Mutex;

use super::kit::Kit;
use crate::consumer::failure::HandlerResult;
use crate::error::panic_message;

const SEED_VARIABLE: &str = "EVENTBUS_SEED";

struct Round {
    seed: u64,
    kits: Mutex<Vec<Arc<Kit>>>,
}

tokio::task_local! {
    static ROUND: Arc<Round>;
}

/// A kit for a new broker, which is hostile inside [`hostile`].
pub(super) fn kit() -> Arc<Kit> {
    let round = ROUND.try_with(Arc::clone).ok();
    let kit = Arc::new(Kit::new(round.as_ref().map(|round| round.seed)));
    if let Some(round) = round {
        round.kits.lock().push(kit.clone());
    }
    kit
}

/// Runs `test` once for each seed. Each [`TestBroker`](crate::testing::TestBroker) that it starts delivers
/// duplicates, reorders what a consumer's ordering allows, and interrupts handlers at their waits.
///
/// `test` makes its own state and broker, and returns `()` or a `Result<(), E>`. The environment
/// variable `EVENTBUS_SEED` replaces `seeds` with one seed.
///
/// # Panics
///
/// If `test` fails, with the seed and all that happened. Also if no handler ran, since that
/// proves nothing.
pub async fn hostile<Outcome: HandlerResult<Kind>, Kind>(
    seeds: impl IntoIterator<Item = u64>,
    mut test: impl AsyncFnMut() -> Outcome,
) {
    let chosen = chosen_seed();
    let mut any_ran = false;
    for seed in chosen.into_iter().chain(seeds.into_iter().take_while(|_| chosen.is_none())) {
        let round = Arc::new(Round { seed, kits: Mutex::default() });
        let run = ROUND.scope(round.clone(), async { test().await.__into_result() });
        let cause = match AssertUnwindSafe(run).catch_unwind().await {
            Ok(Ok(())) => {
                any_ran |= round.kits.lock().iter().any(|kit| kit.journal.lock().jobs_ended > 0);
                continue;
            }
            Ok(Err(failure)) => failure.to_string(),
            Err(panic) => panic_message(&*panic),
        };
        let mut message = cause.trim_end().to_owned();
        for story in round.kits.lock().iter().filter_map(|kit| kit.unreported_history()) {
            let _ = write!(message, "\n\n{story}");
        }
        panic!("{message}\n\nThe hostile mode found this. {SEED_VARIABLE}={seed} repeats it.\n");
    }
    assert!(
        any_ran,
        "no handler ran in the hostile mode; give it some seeds, and in its closure start a broker \
         with `test`, publish, and call `settle`"
    );
}

fn chosen_seed() -> Option<u64> {
    let text = std::env::var_os(SEED_VARIABLE).filter(|text| !text.is_empty())?;
    let seed = text.to_str().and_then(|text| text.parse().ok());
    Some(seed.unwrap_or_else(|| panic!("{SEED_VARIABLE} is {text:?}; set it to a whole number")))
}
