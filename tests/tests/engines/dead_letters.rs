//! Finding, resubmitting and discarding parked events.

use eventbus::{DeadLetter, DeadLetterFilter};

use crate::fixture::*;

fn once(config: Config) -> Config {
    config.attempts(1)
}

fn summary(letters: &[DeadLetter]) -> Vec<(&str, u32)> {
    letters.iter().map(|it| (it.consumer.as_str(), it.event::<Tick>().unwrap().n)).collect()
}

#[apply(any_engine)]
async fn a_dead_letter_tells_the_whole_story(harness: &Harness) {
    let spy = Spy::failing([7]);
    let broker = harness.start([spy.on_ticks("spy", hasty(Config::fifo()).attempts(2))]).await;
    let before = SystemTime::now() - Duration::from_millis(1);
    let id = broker.publish(keyed("k", 7)).tenant("acme").await.unwrap();
    broker.settled().await.unwrap();

    let [letter] = &broker.find_exhausted(10).await.unwrap()[..] else { panic!("not one letter") };
    assert_eq!((letter.consumer.as_str(), letter.attempts), ("spy", 2));
    assert_eq!(letter.last_error, "event 7 fails at attempt 2");
    let errors: Vec<_> = letter.errors.iter().map(|it| (it.attempt, it.error.as_str())).collect();
    assert_eq!(errors, [(1, "event 7 fails at attempt 1"), (2, "event 7 fails at attempt 2")]);
    assert!([before, letter.published_at, letter.errors[1].at, SystemTime::now()].is_sorted());
    assert_eq!((letter.envelope.id(), letter.envelope.tenant()), (&id, Some("acme")));
    assert_eq!((letter.event(), letter.event::<Echo>()), (Some(keyed("k", 7)), None));
    assert_eq!(letter.payload().unwrap(), r#"{"key":"k","n":7}"#);
    let found = broker.admin().dead_letter(&letter.reference).await.unwrap().unwrap();
    assert_eq!(found.errors, letter.errors);
}

#[apply(any_engine)]
async fn dead_letters_are_listed_by_their_age_and_not_by_when_they_were_parked(harness: &Harness) {
    let spy = Spy::failing(0..4);
    let gate = spy.block(0);
    let broker = harness.start([spy.on_ticks("spy", once(Config::unordered()))]).await;
    broker.publish_all(ticks(0..4)).await.unwrap();
    eventually("three to be parked", async || parked(&broker).await.len() == 3).await;
    gate.open();
    broker.settled().await.unwrap();
    assert_eq!(parked(&broker).await, [0, 1, 2, 3]);
    assert_eq!(summary(&broker.find_exhausted(2).await.unwrap()), [("spy", 0), ("spy", 1)]);
    assert!(broker.find_exhausted(0).await.unwrap().is_empty());
}

#[apply(any_engine)]
async fn resubmitting_gives_one_consumer_a_fresh_budget_once(harness: &Harness) {
    let (failing, sound) = (Spy::failing([1]), Spy::new());
    let config = hasty(Config::fifo()).attempts(2);
    let consumers = [failing.on_ticks("failing", config.clone()), sound.on_ticks("sound", config)];
    let broker = harness.start(consumers).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    let first = broker.find_exhausted(1).await.unwrap().remove(0);
    let (one, other) =
        tokio::join!(broker.resubmit(&first.reference), broker.resubmit(&first.reference));
    assert_ne!(one.unwrap(), other.unwrap());
    broker.settled().await.unwrap();

    let second = broker.find_exhausted(1).await.unwrap().remove(0);
    assert_eq!((second.attempts, second.errors.len()), (2, 4));
    assert!(!broker.resubmit(&first.reference).await.unwrap());
    failing.mend(1);
    assert!(broker.resubmit(&second.reference).await.unwrap());
    broker.settled().await.unwrap();
    assert_eq!((failing.attempts_at(1), sound.calls()), (vec![1, 2, 1, 2, 1], vec![1]));
    assert!(parked(&broker).await.is_empty());
}

#[apply(any_engine)]
async fn a_resubmitted_event_goes_ahead_of_those_that_wait(harness: &Harness) {
    for (id, config) in [("fifo", Config::fifo()), ("keyed", Config::keyed())] {
        let spy = Spy::failing([0]);
        let gate = spy.block(1);
        let broker = harness.start([spy.on_ticks(id, once(config))]).await;
        broker.publish_all((0..5).map(|n| keyed("same", n))).await.unwrap();
        spy.begun.wait_for(2).await;
        eventually("it to be parked", async || parked(&broker).await == [0]).await;
        spy.mend(0);
        assert_eq!(broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap(), 1);
        gate.open();
        broker.settled().await.unwrap();
        assert_eq!(spy.calls(), [0, 1, 0, 2, 3, 4], "{id}");
        assert_eq!(spy.most_running(), 1, "{id}");
        broker.stop().await.unwrap();
    }
}

#[apply(any_engine)]
async fn an_unknown_reference_is_no_error(harness: &Harness) {
    let spy = Spy::failing([1]);
    let broker = harness.start([spy.on_ticks("spy", once(Config::fifo()))]).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    for reference in ["", "1", "%", "' or '' = '", "nul\0", "🦀"] {
        assert!(!broker.resubmit(reference).await.unwrap());
        assert!(!broker.admin().discard(reference).await.unwrap());
        assert!(broker.admin().dead_letter(reference).await.unwrap().is_none());
    }
    assert_eq!(parked(&broker).await, [1]);
}

#[apply(any_engine)]
async fn pages_cover_each_dead_letter_once_even_if_some_go_meanwhile(harness: &Harness) {
    let spy = Spy::failing(0..7);
    let consumers = ["a", "b"].map(|id| spy.on_ticks(id, once(Config::unordered())));
    let broker = harness.start(consumers).await;
    broker.publish_all(ticks(0..7)).await.unwrap();
    broker.settled().await.unwrap();
    let admin = broker.admin();
    let read_all = async |mut filter: DeadLetterFilter, discards: bool| {
        let mut letters = Vec::new();
        loop {
            let page = admin.dead_letters(&filter, 3).await.unwrap();
            let Some(last) = page.last() else { return letters };
            assert!(!discards || admin.discard(&last.reference).await.unwrap());
            filter = filter.after(last);
            letters.extend(page);
        }
    };
    let of = |consumer| (0..7).map(|n| (consumer, n)).collect::<Vec<_>>();
    let all = read_all(DeadLetterFilter::all(), false).await;
    assert_eq!(sorted(summary(&all)), [of("a"), of("b")].concat());
    assert_eq!(summary(&read_all(DeadLetterFilter::all().consumer("b"), true).await), of("b"));
    assert_eq!(parked(&broker).await, [0, 0, 1, 1, 2, 3, 3, 4, 4, 5, 6]);
}

#[apply(any_engine)]
async fn all_of_a_consumers_dead_letters_can_be_resubmitted_or_discarded(harness: &Harness) {
    let (kept, dropped) = (Spy::failing(0..30), Spy::failing(0..30));
    let config = once(Config::fifo());
    let consumers = [kept.on_ticks("kept", config.clone()), dropped.on_ticks("dropped", config)];
    let broker = harness.start(consumers).await;
    broker.publish_all(ticks(0..30)).await.unwrap();
    broker.settled().await.unwrap();

    let (admin, of) = (broker.admin(), |id| DeadLetterFilter::all().consumer(id));
    assert!(matches!(admin.discard_all(&of("typo")).await, Err(Error::UnknownConsumer(_))));
    assert_eq!(admin.discard_all(&of("dropped")).await.unwrap(), 30);
    (1..30).for_each(|n| kept.mend(n));
    assert_eq!(admin.resubmit_all(&of("kept")).await.unwrap(), 30);
    broker.settled().await.unwrap();
    assert_eq!((kept.handled.all(), dropped.calls()), (numbers(1..30), numbers(0..30)));
    assert_eq!(summary(&broker.find_exhausted(99).await.unwrap()), [("kept", 0)]);
}
