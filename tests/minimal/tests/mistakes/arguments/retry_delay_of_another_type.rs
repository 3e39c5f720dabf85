#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

fn seconds(attempt: u32) -> u32 {
    attempt
}

#[eventbus::consumer(retry_delay = seconds)]
async fn bill(_: &Paid) {}

fn main() {}
