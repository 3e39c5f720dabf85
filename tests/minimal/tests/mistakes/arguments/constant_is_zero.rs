#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

const ATTEMPTS: u32 = 0;

#[eventbus::consumer(attempts = ATTEMPTS)]
async fn bill(_: &Paid) {}

fn main() {}
