//! `#[schedule]`, in all three stages.

use std::time::Duration;

use croner::parser::{CronParser, Seconds, Year};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Item, LitStr, Result};

use crate::expand::{duration, scoped};
use crate::parse::{Value, arguments};

const MOST_CAUGHT_UP: u32 = 1000;

pub fn schedule(tokens: TokenStream, item: &Item) -> Result<TokenStream> {
    let (mut cron, mut zone, mut every, mut id, mut catch_up) = (None, None, None, None, 1);
    for argument in arguments(tokens, "cron = \"0 3 * * *\"")? {
        match argument.name.to_string().as_str() {
            "cron" => cron = Some(five_fields(&argument.text("0 3 * * *")?)?),
            "timezone" => zone = Some(argument.text("Europe/Berlin")?),
            "every" => every = Some(interval(&argument.text("10m")?)?),
            "id" => id = Some(argument.text("reports.nightly")?),
            "catch_up" => match argument.count(MOST_CAUGHT_UP)?.value {
                Value::Literal(times) => catch_up = times as usize,
                Value::Constant(it) => {
                    return Err(Error::new_spanned(
                        it,
                        "write the number itself, as in `catch_up = 24`",
                    ));
                }
            },
            _ => return Err(argument.unknown("`cron`, `timezone`, `every`, `catch_up` or `id`")),
        }
    }
    let when = match (cron, every, zone) {
        (Some(cron), None, zone) => {
            let zone = zone.map_or("UTC".to_owned(), |it| it.value());
            quote!(Cron(#cron, #zone))
        }
        (None, Some(interval), None) => quote!(Every(#interval)),
        (None, Some(_), Some(zone)) => {
            return Err(Error::new(
                zone.span(),
                "`every` follows no clock on a wall; remove `timezone`, or use `cron`",
            ));
        }
        _ => {
            return Err(Error::new(
                Span::call_site(),
                "give either `cron = \"0 3 * * *\"` or `every = \"10m\"`",
            ));
        }
    };
    let signature = match item {
        Item::Fn(it)
            if it.sig.asyncness.is_none()
                && it.sig.inputs.len() == 1
                && it.sig.generics.params.is_empty() =>
        {
            &it.sig
        }
        _ => {
            let form = "a schedule is a plain `fn(eventbus::Tick) -> SomeEvent`; do the work in a consumer of that event";
            return Err(Error::new(Span::call_site(), form));
        }
    };
    let (function, name) = (&signature.ident, signature.ident.unraw().to_string());
    let id = match id {
        Some(id)
            if !(1..=255).contains(&id.value().len()) || id.value().contains(char::is_control) =>
        {
            return Err(Error::new(id.span(), "an ID has 1 to 255 bytes and no control character"));
        }
        Some(id) => quote!(#id),
        None => quote!(::core::concat!(::core::env!("CARGO_CRATE_NAME"), ".", #name)),
    };
    let publish = quote_spanned!(signature.output.span()=> |__broker, __tick| __broker.publish(#function(__tick)));
    Ok(scoped(&quote! {
        ::eventbus::__private::inventory::submit! {
            ::eventbus::__private::LinkedSchedule {
                id: #id,
                when: ::eventbus::__private::When::#when,
                catch_up: #catch_up,
                event: || ::eventbus::__private::name_returned_by(#function),
                publish: #publish,
            }
        }
    }))
}

fn five_fields(text: &LitStr) -> Result<String> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let expression = Vec::from_iter(text.value().split_whitespace()).join(" ");
    match parser.parse(&expression) {
        Ok(_) => Ok(expression),
        Err(error) => Err(Error::new(
            text.span(),
            format!(
                "`cron` takes minute, hour, day, month and weekday, as in \"0 3 * * MON\": {error}"
            ),
        )),
    }
}

fn interval(text: &LitStr) -> Result<TokenStream> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(366 * 24 * 60 * 60);
    let parsed = humantime::parse_duration(&text.value()).ok().filter(|it| allowed.contains(it));
    parsed.map(duration).ok_or_else(|| {
        Error::new(text.span(), "`every` takes a second to a year, as in `every = \"10m\"`")
    })
}
