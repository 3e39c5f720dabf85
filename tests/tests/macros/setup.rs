//! Mistakes that only `run` can see. Two types under one name would fail every `run` of this binary,
//! so that test is in `tests/minimal`.

use eventbus::{Error, Memory, State, consumer, event};
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

#[event(name = "lamp.lit.v1")]
#[derive(Serialize, Deserialize)]
struct Lit;

struct Dimmer;

#[consumer]
async fn needs_state(_: &Lit, _: State<Dimmer>) {}

#[consumer]
async fn needs_a_database(_: &Lit, _: &mut SqliteConnection) {}

#[consumer(id = "macros.twin")]
async fn first_twin(_: &Lit) {}

#[consumer(id = "macros.twin")]
async fn second_twin(_: &Lit) {}

#[tokio::test]
async fn all_mistakes_come_back_in_one_error() {
    let ids = ["macros.needs_state", "macros.needs_a_database", "macros.twin", "macros.misspelt"];
    let error = eventbus::builder().only(ids).run(Memory).await.unwrap_err();
    let Error::Setup { problems, .. } = &error else { panic!("{error}") };

    let expected = [
        ["macros.needs_state", "Dimmer"],
        ["macros.needs_a_database", "memory"],
        ["macros::setup::first_twin", "macros::setup::second_twin"],
        ["macros.misspelt", "only"],
    ];
    for words in expected {
        let names_both = |problem: &String| words.iter().all(|word| problem.contains(word));
        assert!(problems.iter().any(names_both), "nothing on {words:?} in: {error}");
    }
    assert_eq!(problems.len(), expected.len(), "{error}");
}

#[tokio::test]
async fn a_wrong_url_hides_no_other_mistake() {
    let error = eventbus::builder().only(["macros.needs_state"]).run("memory:orders").await;
    let Err(Error::Setup { problems, .. }) = &error else { panic!("{error:?}") };
    let [state, url] = &problems[..] else { panic!("{problems:?}") };
    assert!(state.contains("Dimmer") && url.contains("must be `memory:`"), "{problems:?}");
}
