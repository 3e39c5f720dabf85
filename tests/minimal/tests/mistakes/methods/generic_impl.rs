#[eventbus::event(name = "order.paid.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Paid;

struct Billing<T>(T);

#[eventbus::consumers]
impl<T> Billing<T> {
    #[eventbus::consumer]
    async fn bill(&self, _: &Paid) {}
}

fn main() {}
