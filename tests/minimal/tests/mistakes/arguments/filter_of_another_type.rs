#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

fn is_large(cents: &u32) -> bool {
    *cents > 100
}

#[eventbus::consumer(filter = is_large)]
async fn bill(_: &Paid) {}

fn main() {}
