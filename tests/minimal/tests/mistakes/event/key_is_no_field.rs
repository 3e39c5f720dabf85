#[eventbus::event(name = "order.paid.v1", key = id)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid {
    order: u32,
}

#[eventbus::consumer(keyed)]
async fn bill(_: &Paid) {}

fn main() {}
