//! The catalogue as an AsyncAPI 3 document.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::catalogue::{Catalogue, Consumer};
use super::json_schema::{Definitions, edited};
use crate::event::Probe;

const SCHEMAS: &str = "#/components/schemas/";

impl Catalogue {
    /// An AsyncAPI 3.0 document, as JSON, for the application with this title and version.
    ///
    /// Each event is a message, on the channel named by the first segment of its name, and each
    /// consumer or saga is a `receive` operation. A schedule is a `send` operation.
    /// An event that has no schema has no `payload`.
    pub fn asyncapi(&self, title: &str, version: &str) -> String {
        let mut settings = SchemaSettings::draft07();
        settings.definitions_path = "/components/schemas".into();
        let mut generator = settings.into_generator();
        let payloads = self.events.iter().filter_map(|probe| {
            Some((probe.name, (probe.description?.schema)(&mut generator).to_value()))
        });
        let payloads: BTreeMap<_, _> = payloads.collect();
        let definitions = Definitions::of(&mut generator);
        let schemas = payloads.values().flat_map(|payload| definitions.reached_from(payload));
        let schemas: Map<_, _> = schemas.map(|(name, it)| (key(name), rekeyed(it))).collect();

        let mut document = json!({
            "asyncapi": "3.0.0",
            "info": { "title": title, "version": version },
            "defaultContentType": "application/json",
            "channels": {},
            "operations": {},
            "components": {
                "messages": {},
                "messageTraits": { "envelope": envelope() },
                "schemas": schemas,
            },
        });
        for probe in &self.events {
            let (name, topic) = (probe.name, topic(probe));
            document["components"]["messages"][name] = message(probe, payloads.get(name));
            let channel = &mut document["channels"][topic];
            channel["address"] = topic.into();
            channel["messages"][name] = reference(format!("components/messages/{name}"));
        }
        for consumer in &self.consumers {
            self.add_operations(consumer, &mut document);
        }
        for (id, when, name) in &self.schedules {
            let Some(topic) = self.event(name).map(topic) else { continue };
            document["operations"][key(&format!("schedule-{id}"))] = json!({
                "action": "send",
                "title": id,
                "channel": reference(format!("channels/{topic}")),
                "messages": [reference(format!("channels/{topic}/messages/{name}"))],
                "x-schedule": when,
            });
        }
        // The order of a `Map` depends on serde_json's features.
        document.sort_all_objects();
        format!("{document:#}\n")
    }

    /// An operation has one channel, so a consumer of several has an operation on each.
    fn add_operations(&self, consumer: &Consumer, document: &mut Value) {
        let mut by_channel = BTreeMap::<_, Vec<_>>::new();
        for probe in self.taken_by(consumer) {
            let message = reference(format!("channels/{}/messages/{}", topic(probe), probe.name));
            by_channel.entry(topic(probe).to_owned()).or_default().push(message);
        }
        if let Some(pattern) = self.unmatched_pattern(consumer) {
            let description = format!("Events of other applications that match `{pattern}`.");
            document["channels"][key(pattern)] = json!({ "description": description });
            by_channel.insert(key(pattern), Vec::new());
        }
        let is_split = by_channel.len() > 1;
        for (channel, messages) in by_channel {
            let id =
                if is_split { &format!("{}-from-{channel}", consumer.id) } else { &consumer.id };
            let operation = &mut document["operations"][key(id)];
            *operation = json!({
                "action": "receive",
                "title": consumer.id,
                "channel": reference(format!("channels/{channel}")),
                "x-ordering": consumer.config.ordering.as_str(),
                "x-broadcast": consumer.config.broadcast,
                "x-attempts": consumer.config.attempts,
            });
            if let Some(saga) = &consumer.saga {
                operation["x-saga"] = json!({ "starts": saga.starts, "timers": saga.timers });
            }
            if !messages.is_empty() {
                operation["messages"] = messages.into();
            }
            if let Some(pattern) = &consumer.config.pattern {
                operation["x-pattern"] = pattern.as_str().into();
            }
        }
    }
}

fn topic(probe: &Probe) -> &'static str {
    probe.name.split('.').next().unwrap_or_default()
}

fn message(probe: &'static Probe, payload: Option<&Value>) -> Value {
    let mut message = json!({
        "name": probe.name,
        "traits": [reference("components/messageTraits/envelope".into())],
        "headers": { "type": "object", "properties": { "ce_type": { "const": probe.name } } },
    });
    let optional = [
        ("payload", payload.map(rekeyed)),
        ("x-key", probe.key_field.map(Value::from)),
        ("x-upcasts", probe.versions().nth(1).map(|older| older.name.into())),
    ];
    for (field, value) in optional {
        if let Some(value) = value {
            message[field] = value;
        }
    }
    message
}

/// The envelope under the names that it has on Kafka, which are those of CloudEvents.
fn envelope() -> Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    json!({
        "correlationId": { "location": "$message.header#/ce_correlationid" },
        "headers": {
            "type": "object",
            "required": ["ce_id", "ce_source", "ce_specversion", "ce_type"],
            "properties": {
                "ce_specversion": { "type": "string", "const": "1.0" },
                "ce_id": text("The event's unique ID, the same in every delivery of it."),
                "ce_source": text("The application that published it."),
                "ce_type": text("The event's name, with its version."),
                "ce_time": {
                    "type": "string",
                    "format": "date-time",
                    "description": "When the fact happened.",
                },
                "ce_partitionkey": text("Events with the same key keep their order."),
                "ce_tenantid": text("The tenant that it belongs to."),
                "ce_correlationid": text("What it shares with all events of one piece of work."),
                "ce_causationid": text("The ID of the event or request that caused it."),
            },
        },
    })
}

fn reference(path: String) -> Value {
    json!({ "$ref": format!("#/{path}") })
}

/// `name` in the characters that AsyncAPI allows in a key.
fn key(name: &str) -> String {
    let allowed = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
    name.chars()
        .map(|it| if allowed(it) { it.into() } else { format!("_{:X}_", it as u32) })
        .collect()
}

/// `schema`, with its references to types following [`key`].
fn rekeyed(schema: &Value) -> Value {
    edited(schema, |keywords| {
        if let Some(Value::String(reference)) = keywords.get_mut("$ref")
            && let Some(name) = reference.strip_prefix(SCHEMAS)
        {
            *reference = format!("{SCHEMAS}{}", key(name));
        }
    })
}
