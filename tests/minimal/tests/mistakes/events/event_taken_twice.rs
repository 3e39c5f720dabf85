#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

#[eventbus::events]
enum Order {
    Paid(Paid),
    Again(Paid),
}

fn main() {}
