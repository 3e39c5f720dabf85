#[eventbus::event(name = "order.placed.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Placed {
    order: u32,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Order;

#[eventbus::saga(id = "orders")]
impl Order {
    #[start(key = order)]
    async fn placed(_: &Placed) -> Self {
        Self
    }
}

fn main() {}
