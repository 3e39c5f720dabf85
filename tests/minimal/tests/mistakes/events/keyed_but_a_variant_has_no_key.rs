#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::event(name = "order.sent.v1", key = 0)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Sent(u32);

#[eventbus::events]
enum Order {
    Sent(Sent),
    Paid(Paid),
}

#[eventbus::consumer(keyed)]
async fn bill(_: &Order) {}

fn main() {}
