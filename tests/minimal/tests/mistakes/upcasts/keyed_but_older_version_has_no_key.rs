#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Old;

#[eventbus::event(name = "order.paid.v2", key = 0, upcasts = Old)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid(u32);

impl From<Old> for Paid {
    fn from(_: Old) -> Self {
        Self(0)
    }
}

#[eventbus::consumer(keyed)]
async fn bill(_: &Paid) {}

fn main() {}
