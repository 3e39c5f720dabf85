#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::consumer]
async fn bill(_: &Paid, _: eventbus::State<impl Send>) {}

fn main() {}
