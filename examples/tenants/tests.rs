use eventbus::testing::{self, TestBroker, hostile};

use super::*;

async fn start() -> Result<(PgPool, TestBroker)> {
    let url = std::env::var("EVENTBUS_TEST_POSTGRES").context("run this through `tests/run`")?;
    let pool = testing::postgres(&url).await?;
    create_tables(&pool).await?;
    Ok((pool.clone(), service().test(pool).await?))
}

#[tokio::test]
async fn each_tenant_sees_its_own_rows_and_its_own_actor_whatever_goes_wrong() {
    hostile(0..5, async || -> Result<()> {
        let (pool, broker) = start().await?;
        place_orders(&broker).await?;
        broker.settle().await;
        broker.assert_nothing_parked();
        assert_eq!(audit_trail(&pool, "acme").await?, ["ann invoiced order 1 for 500 cents"]);
        assert_eq!(audit_trail(&pool, "globex").await?, ["gil invoiced order 1 for 70 cents"]);
        assert_eq!(audit_trail(&pool, "initech").await?, [""; 0]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_event_without_a_tenant_is_refused() -> Result<()> {
    let (_, broker) = start().await?;
    let refusal = broker.publish(OrderPlaced { number: 1, cents: 1 }).await.unwrap_err();
    assert!(refusal.to_string().ends_with("every event needs a tenant"), "{refusal}");
    Ok(())
}
