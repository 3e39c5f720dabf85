struct Paid;

async fn pay(broker: eventbus::Broker) {
    broker.publish(Paid).await.unwrap();
}

fn main() {}
