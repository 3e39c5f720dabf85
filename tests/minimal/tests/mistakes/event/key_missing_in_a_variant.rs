#[eventbus::event(name = "order.paid.v1", key = order)]
#[derive(serde::Serialize, serde::Deserialize)]
enum Paid {
    ByCard { order: u32 },
    InCash,
}

fn main() {}
