#[eventbus::event(name = "order.placed.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Placed {
    order: u32,
}

struct Order;

#[eventbus::saga(id = "orders")]
impl Order {
    #[start(key = order)]
    fn placed(_: &Placed) -> Self {
        Self
    }
}

fn main() {}
