#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

struct Billing;

#[eventbus::consumers]
impl Billing {
    #[eventbus::consumer]
    async fn bill(&mut self, _: &Paid) {}
}

fn main() {}
