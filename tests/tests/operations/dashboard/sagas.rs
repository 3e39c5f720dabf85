//! Finding, reading and ending the instances of a saga.

use eventbus::SagaPhase;
use eventbus_tests::support::assert_mentions;

use super::company::SAGA;
use super::*;
use crate::shop::{OrderBilled, order, settle, shop};

on_each_store!(instances_are_filtered, an_instance_is_shown_and_ended_but_not_its_successor);

async fn instances_are_filtered(store: Store) {
    let broker = shop([]).only([SAGA]).run(store.url()).await.unwrap();
    for (tenant, number) in [("acme", 1), ("acme", 2), ("globex", 2), ("globex", 2)] {
        broker.publish(order(number)).tenant(tenant).await.unwrap();
    }
    for number in [1, 9] {
        broker.publish(OrderBilled { number }).tenant("acme").await.unwrap();
    }
    settle(&broker).await;
    let site = Site::on(&broker).await;
    assert_mentions(&rows(&site.page("sagas").await)[0], &[&format!("{SAGA}healthy2")]);
    for (filter, expected) in [
        ("phase=open", &["2acmeopen", "2globexopen"][..]),
        ("phase=waiting", &["9acmewaiting"]),
        ("tenant=globex", &["2globexopen"]),
        ("ignored=some", &["2globexopen"]),
        ("state=%22billed%22:+true", &["1acmecompleted"]),
        ("key=1", &["1acmecompleted"]),
        ("key=1&phase=open", &[]),
        ("key=2&tenant=acme", &["2acmeopen"]),
        ("before=1h", &[]),
        ("before=2999-01-01T00:00Z&phase=completed", &["1acmecompleted"]),
    ] {
        let mut rows = rows(&site.page(&format!("saga?id={SAGA}&{filter}")).await);
        rows.sort();
        let are_expected = rows.iter().zip(expected).all(|(row, start)| row.starts_with(start));
        assert!(rows.len() == expected.len() && are_expected, "{filter}: {rows:#?}");
    }
    for (filter, status, saying) in [
        ("key=2", 400, "Several tenants"),
        ("phase=opne", 400, "not one of the choices"),
        ("skip=18446744073709551615", 200, "past the end"),
    ] {
        let reply = site.send("GET", &format!("saga?id={SAGA}&{filter}"), &[]).await;
        assert!(reply.status == status && reply.body.contains(saying), "{reply:#?}");
    }
    broker.stop().await.unwrap();
}

async fn an_instance_is_shown_and_ended_but_not_its_successor(store: Store) {
    let broker = shop([]).only([SAGA]).run(store.url()).await.unwrap();
    let phase =
        async || broker.admin().saga_instance(SAGA, "7", None).await.unwrap().unwrap().phase;
    broker.publish(order(7)).tenant("acme").await.unwrap();
    settle(&broker).await;
    let site = Site::on(&broker).await;
    let place = links(&site.page(&format!("saga?id={SAGA}")).await, "./saga-instance?").remove(0);
    let page = site.page(&format!("saga-instance?{place}")).await;
    assert_mentions(text(&page), &["\"billed\": false", "deadline", "order.placed.v1started"]);

    let question = site.page(&format!("end?{}", links(&page, "./end?")[0])).await;
    assert_mentions(&question, &["cancels 1 timer"]);
    assert_eq!(phase().await, SagaPhase::Open);
    let answer = &buttons(&question)[0];
    let ended = site.page(&site.submit(answer).await).await;
    assert_mentions(text(&ended), &["An operatorended", "None is set."]);
    assert_eq!(phase().await, SagaPhase::Ended);

    broker.publish(order(7)).tenant("acme").await.unwrap();
    settle(&broker).await;
    assert_eq!(site.send("POST", answer, &["Sec-Fetch-Site: same-origin"]).await.status, 409);
    assert_eq!(phase().await, SagaPhase::Open);
    broker.stop().await.unwrap();
}
