//! The attributes of `eventbus`. Depend on the package `eventbus-outbox`, which re-exports them.
//!
//! Each goes through three stages: `parse` reads the tokens, `validate` refuses what cannot work,
//! and `expand` writes a descriptor and a thin adapter. Defaults and behaviour are the runtime's.

// The examples in `docs/` need the runtime, so they run as doctests of `eventbus-tests`.

mod expand;
mod fallback;
mod methods;
mod parse;
mod saga;
mod schedule;
mod validate;

use proc_macro::TokenStream;
use syn::Item;

#[cfg_attr(not(doctest), doc = include_str!("docs/event.md"))]
#[proc_macro_attribute]
pub fn event(arguments: TokenStream, item: TokenStream) -> TokenStream {
    beside(item, fallback::event, |item| {
        Ok(expand::event(&validate::event(parse::event(arguments.into())?, item)?))
    })
}

#[cfg_attr(not(doctest), doc = include_str!("docs/events.md"))]
#[proc_macro_attribute]
pub fn events(arguments: TokenStream, item: TokenStream) -> TokenStream {
    beside(item, fallback::events, |item| {
        parse::events(arguments.into())?;
        Ok(expand::events(&validate::events(item)?))
    })
}

#[cfg_attr(not(doctest), doc = include_str!("docs/consumer.md"))]
#[proc_macro_attribute]
pub fn consumer(arguments: TokenStream, item: TokenStream) -> TokenStream {
    beside(item, fallback::consumer, |item| {
        Ok(expand::consumer(&validate::consumer(parse::consumer(arguments.into())?, item)?))
    })
}

#[cfg_attr(not(doctest), doc = include_str!("docs/consumers.md"))]
#[proc_macro_attribute]
pub fn consumers(arguments: TokenStream, item: TokenStream) -> TokenStream {
    methods::consumers(arguments.into(), item.into()).into()
}

#[cfg_attr(not(doctest), doc = include_str!("docs/saga.md"))]
#[proc_macro_attribute]
pub fn saga(arguments: TokenStream, item: TokenStream) -> TokenStream {
    saga::saga(arguments.into(), item.into()).into()
}

#[cfg_attr(not(doctest), doc = include_str!("docs/schedule.md"))]
#[proc_macro_attribute]
pub fn schedule(arguments: TokenStream, item: TokenStream) -> TokenStream {
    beside(item, fallback::consumer, |item| schedule::schedule(arguments.into(), item))
}

/// The item exactly as it was written, followed by its expansion, or else by one error and a
/// stand-in for the expansion.
fn beside(
    mut tokens: TokenStream,
    fallback: fn(&Item) -> proc_macro2::TokenStream,
    expand: impl FnOnce(&Item) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    let addition = match syn::parse(tokens.clone()) {
        Ok(item) => expand(&item).unwrap_or_else(|error| {
            error.into_compile_error().into_iter().chain(fallback(&item)).collect()
        }),
        Err(error) => error.into_compile_error(),
    };
    tokens.extend(TokenStream::from(addition));
    tokens
}
