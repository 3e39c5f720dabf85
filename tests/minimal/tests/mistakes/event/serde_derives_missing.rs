#[eventbus::event(name = "order.paid.v1")]
struct Paid;

#[eventbus::consumer]
async fn bill(_: &Paid) {}

fn main() {}
