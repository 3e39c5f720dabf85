#[eventbus::event(name = "order.paid.v1", key = order)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid {
    order: Option<u32>,
}

fn main() {}
