//! `eventbus publish`.

use std::fs::File;
use std::io::{self, IsTerminal as _, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use clap::Args;
use eventbus::Ordering;
use eventbus::{Admin, Publish as Call};
use serde::de::IgnoredAny;
use serde_json::json;
use wildmatch::WildMatch;

use crate::error::{Code, Result};
use crate::store::Store;
use crate::terminal::{Terminal, note};
use crate::times;

/// Far more than the largest payload takes in any encoding. It only ends an endless input.
const MOST_MIB: u64 = 64;

#[derive(Args)]
pub struct Publish {
    /// The event's name, with its version, such as order.paid.v1
    name: String,
    /// Its payload, as JSON [default: the standard input]
    #[arg(allow_negative_numbers = true)]
    payload: Option<String>,
    /// Read the payload from this file
    #[arg(long, short, value_name = "PATH", conflicts_with = "payload")]
    file: Option<PathBuf>,
    /// The value of the event type's key field, which orders keyed consumers
    #[arg(long, allow_negative_numbers = true)]
    key: Option<String>,
    /// The tenant that it belongs to
    #[arg(long)]
    tenant: Option<String>,
    /// What ties it to other events [default: its own ID]
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// The ID of the event or request that caused it
    #[arg(long, value_name = "ID")]
    causation_id: Option<String>,
    /// A header, such as actor=u-7. Repeat it for several
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// Makes the command safe to repeat for 24 hours
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// When the fact happened, such as 2026-03-01T09:30Z or 90m [default: now]
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    occurred_at: Option<SystemTime>,
    /// Hold it back for this long, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    delay: Option<Duration>,
}

fn header(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("give a name and a value, as in actor=u-7")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Publish {
    pub async fn run(self, store: &Store, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let payload = self.read_payload()?;
        let payload = checked(&payload)?;
        let takers = self.takers(admin).await?;
        let keyed = takers.iter().find(|it| it.ordering == Ordering::Keyed);
        if let Some(consumer) =
            keyed.filter(|it| self.key.is_none() && it.takes.contains(&self.name))
        {
            terminal.confirm(format_args!(
                "{} takes this event in order of its key. Without --key, it may overtake others.",
                consumer.id
            ))?;
        }
        let broker = store.publisher().await?;
        let call = self.key.into_iter().fold(broker.publish_raw(&self.name, payload), Call::key);
        let call = self.tenant.into_iter().fold(call, Call::tenant);
        let call = self.correlation_id.into_iter().fold(call, Call::correlation_id);
        let call = self.causation_id.into_iter().fold(call, Call::causation_id);
        let call = self.idempotency_key.into_iter().fold(call, Call::idempotency_key);
        let call = self.occurred_at.into_iter().fold(call, Call::occurred_at);
        let call = self.headers.into_iter().fold(call, |call, it| call.header(it.0, it.1));
        let published = self.delay.into_iter().fold(call, Call::delay).await;
        // It has no progress to save, so the event is stored or not whatever this says.
        let _ = broker.stop().await;
        let id = published?;
        if takers.is_empty() {
            note(format_args!("warning: no consumer in this store takes {}", self.name));
        }
        terminal.outcome(&json!({ "id": id.as_str() }), &id)
    }

    async fn takers(&self, admin: &Admin) -> Result<Vec<eventbus::ConsumerStatus>> {
        let mut consumers = admin.status().await?.consumers;
        consumers.retain(|it| it.takes.iter().any(|name| WildMatch::new(name).matches(&self.name)));
        Ok(consumers)
    }

    fn read_payload(&self) -> Result<String> {
        let file = self.file.as_deref().filter(|path| *path != Path::new("-"));
        match (self.payload.as_deref().filter(|text| *text != "-"), file) {
            (Some(text), _) => Ok(text.to_owned()),
            (None, Some(path)) => read_text(&format!("{path:?}"), File::open(path)),
            (None, None) => {
                if io::stdin().is_terminal() {
                    note("Type the payload as JSON, then press Ctrl-D.");
                }
                read_text("the standard input", Ok(io::stdin()))
            }
        }
    }
}

/// UTF-8, or what a byte order mark says: Windows PowerShell writes UTF-16.
fn read_text(source: &str, input: io::Result<impl Read>) -> Result<String> {
    let mut bytes = Vec::new();
    let read = input.and_then(|input| input.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes));
    let size = read.map_err(|error| Code::Io.because(format!("cannot read {source}: {error}")))?;
    if size as u64 > MOST_MIB << 20 {
        return Err(Code::Usage.because(format!("{source} has over {MOST_MIB} MiB")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => {
            let cause = format!("{source} is not valid {}", encoding.name());
            Err(Code::Usage.because(cause).hint("save it as UTF-8"))
        }
    }
}

/// The JSON without the white space around it. The store checks it too, but cannot say how an
/// operator came to get it wrong.
fn checked(payload: &str) -> Result<&str> {
    let Err(error) = serde_json::from_str::<IgnoredAny>(payload) else { return Ok(payload.trim()) };
    let mut values = serde_json::Deserializer::from_str(payload).into_iter::<IgnoredAny>();
    let hint = if payload.trim().is_empty() {
        "give it as an argument, with --file or on the standard input; a unit struct's is null"
    } else if Path::new(payload.trim_start_matches('@')).is_file() {
        "to read a file, put --file before its name"
    } else if payload.contains('\0') {
        "save it as UTF-8"
    } else if values.next().is_some_and(|first| first.is_ok()) {
        "a command publishes one event, so nothing may follow the first value"
    } else {
        "JSON has straight double quotes, and no comments or trailing commas; if the shell takes \
         the quotes away, use --file"
    };
    Err(Code::Usage.because(format!("the payload is not JSON: {error}")).hint(hint))
}
