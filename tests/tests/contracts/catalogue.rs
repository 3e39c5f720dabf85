//! The AsyncAPI document and the Mermaid diagram.

use eventbus::contracts::Catalogue;
use eventbus::{RawEvent, consumer, event, events};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[event(name = "shop.ordered.v1", key = id)]
#[derive(Serialize, Deserialize, JsonSchema)]
struct OrderedV1 {
    id: u64,
}

/// A customer has ordered.
#[event(name = "shop.ordered.v2", key = id, upcasts = OrderedV1)]
#[derive(Serialize, Deserialize, JsonSchema)]
struct Ordered {
    id: u64,
    size: Option<Größe>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Größe {
    parts: Vec<Größe>,
}

impl From<OrderedV1> for Ordered {
    fn from(OrderedV1 { id }: OrderedV1) -> Self {
        Self { id, size: None }
    }
}

#[event(name = "shop-floor.swept.v1")]
#[derive(Serialize, Deserialize)]
struct SweptWithoutSchema;

#[events]
#[expect(dead_code, reason = "it is only described")]
enum News {
    Ordered(Ordered),
    Swept(SweptWithoutSchema),
}

#[consumer(id = "pack", keyed, attempts = 3)]
async fn pack(_: &Ordered) {}

#[consumer(id = "news \"<b>\"/all", broadcast)]
async fn news(_: &News) {}

#[consumer(id = "audit", pattern = "shop.*")]
async fn audit(_: &RawEvent) {}

#[consumer(id = "import", pattern = "partner.*")]
async fn import(_: &RawEvent) {}

fn shop() -> Catalogue {
    Catalogue::linked().retain(|name| name.starts_with("shop"))
}

fn document() -> Value {
    serde_json::from_str(&shop().asyncapi("Shop", "2.1.0")).unwrap()
}

/// What `value` stands for, if it is a reference.
fn follow<'a>(document: &'a Value, value: &'a Value) -> &'a Value {
    let Some(reference) = value["$ref"].as_str() else { return value };
    let target = document.pointer(reference.trim_start_matches('#'));
    follow(document, target.unwrap_or_else(|| panic!("{reference} leads nowhere")))
}

#[test]
fn a_message_has_its_payload_key_and_envelope() {
    let document = document();
    assert_eq!(document["info"], json!({ "title": "Shop", "version": "2.1.0" }));
    let message = follow(&document, &document["channels"]["shop"]["messages"]["shop.ordered.v2"]);
    assert_eq!([&message["x-key"], &message["x-upcasts"]], ["id", "shop.ordered.v1"]);

    let payload = follow(&document, &message["payload"]);
    assert_eq!(payload["description"], "A customer has ordered.");
    assert_eq!(payload["required"], json!(["id"]));
    let envelope = follow(&document, &message["traits"][0]);
    assert_eq!(envelope["headers"]["properties"]["ce_time"]["format"], "date-time");

    let without_schema = &document["components"]["messages"]["shop-floor.swept.v1"];
    assert_eq!(without_schema["name"], "shop-floor.swept.v1");
    assert_eq!(without_schema.get("payload"), None);
}

#[test]
fn a_consumer_receives_each_version_that_it_takes_on_each_channel() {
    let document = document();
    let operations = document["operations"].as_object().unwrap().values().map(|operation| {
        let messages = operation["messages"].as_array().into_iter().flatten();
        let names: Vec<_> = messages.map(|it| &follow(&document, it)["name"]).collect();
        json!([operation["title"], follow(&document, &operation["channel"])["address"], names])
    });
    let ordered = ["shop.ordered.v1", "shop.ordered.v2"];
    let expected = json!([
        ["audit", "shop", ordered],
        ["import", null, []],
        ["news \"<b>\"/all", "shop", ordered],
        ["news \"<b>\"/all", "shop-floor", ["shop-floor.swept.v1"]],
        ["pack", "shop", ordered],
    ]);
    assert_eq!(operations.collect::<Value>(), expected);
    let pack = &document["operations"]["pack"];
    assert_eq!((&pack["x-ordering"], &pack["x-attempts"]), (&json!("keyed"), &json!(3)));
}

#[test]
fn every_reference_leads_somewhere_and_every_key_is_one_that_asyncapi_allows() {
    let document = document();
    let mut left = vec![&document];
    while let Some(value) = left.pop() {
        follow(&document, value);
        left.extend(value.as_array().into_iter().flatten());
        left.extend(value.as_object().into_iter().flat_map(|members| members.values()));
    }
    let schemas = document["components"]["schemas"].as_object().unwrap();
    assert_eq!(schemas.len(), 3);
    for key in schemas.keys().chain(document["operations"].as_object().unwrap().keys()) {
        assert!(key.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it)), "{key}");
    }
}

#[test]
fn the_diagram_shows_who_takes_what_and_keeps_text_as_text() {
    let expected = r#"flowchart LR
    event0(["shop-floor.swept.v1"])
    event1(["shop.ordered.v1"])
    event2(["shop.ordered.v2"])
    consumer0["audit"]
    consumer1["import"]
    consumer2["news#32;#34;#60;b#62;#34;#47;all"]
    consumer3["pack"]
    event1 -. upcast .-> event2
    event1 -- fifo --> consumer0
    event2 -- fifo --> consumer0
    pattern1(["partner.#42;"]) -- fifo --> consumer1
    event0 -- fifo, broadcast --> consumer2
    event2 -- fifo, broadcast --> consumer2
    event2 -- keyed --> consumer3
"#;
    assert_eq!(shop().mermaid(), expected);
}
