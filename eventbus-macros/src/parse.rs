//! The first stage: each argument on its own, from tokens to a value.

use std::time::Duration;

use proc_macro2::{Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, ExprLit, ExprPath, Ident, Lit, LitStr, Member, Result, Token};

/// The runtime's `Config` has the same limit, for consumers registered without the macro.
const MOST_WORKERS: u32 = 4096;

/// An argument's value, and the name that it was given under.
pub struct Named<T> {
    pub name: Ident,
    pub value: T,
}

#[derive(Default)]
pub struct EventArguments {
    pub name: Option<LitStr>,
    pub key: Option<Member>,
    pub upcasts: Option<ExprPath>,
}

#[derive(Default)]
pub struct ConsumerArguments {
    /// `fifo`, `unordered` or `keyed`.
    pub orderings: Vec<Ident>,
    pub workers: Option<Named<u32>>,
    pub attempts: Option<u32>,
    pub retry_delay: Option<RetryDelay>,
    pub timeout: Option<Duration>,
    pub hold: Option<Ident>,
    pub filter: Option<ExprPath>,
    pub pattern: Option<Named<LitStr>>,
    pub batch: Option<u32>,
    pub broadcast: bool,
    pub earliest: Option<Ident>,
    pub id: Option<LitStr>,
    pub renamed_from: Option<LitStr>,
}

pub enum RetryDelay {
    Fixed(Duration),
    Doubling { first: Duration, cap: Duration },
    Function(ExprPath),
}

pub fn event(tokens: TokenStream) -> Result<EventArguments> {
    let mut parsed = EventArguments::default();
    for argument in arguments(tokens, "name = \"thing.happened.v1\"")? {
        match argument.name.to_string().as_str() {
            "name" => parsed.name = Some(argument.text("thing.happened.v1")?),
            "key" => parsed.key = Some(argument.field()?),
            "upcasts" => {
                parsed.upcasts = Some(argument.path("the older version's type", "ThingV1")?)
            }
            _ => return Err(argument.unknown("`name`, `key` or `upcasts`")),
        }
    }
    Ok(parsed)
}

pub fn events(tokens: TokenStream) -> Result<()> {
    if tokens.is_empty() {
        return Ok(());
    }
    let message = "`#[events]` takes no arguments; to define an event, write `#[event(…)]`";
    Err(Error::new_spanned(tokens, message))
}

pub fn consumer(tokens: TokenStream) -> Result<ConsumerArguments> {
    const KNOWN: &str = "`fifo`, `unordered`, `keyed`, `workers`, `attempts`, `retry_delay`, \
        `timeout`, `on_exhausted`, `filter`, `pattern`, `batch`, `broadcast`, `start`, `id` or \
        `renamed_from`";
    let mut parsed = ConsumerArguments::default();
    for argument in arguments(tokens, "id = \"billing.invoice\"")? {
        match argument.name.to_string().as_str() {
            "fifo" | "unordered" | "keyed" => {
                argument.flag()?;
                parsed.orderings.push(argument.name);
            }
            "workers" => parsed.workers = Some(argument.named(argument.count(MOST_WORKERS)?)),
            "attempts" => parsed.attempts = Some(argument.count(u32::MAX)?),
            "retry_delay" => parsed.retry_delay = Some(argument.retry_delay()?),
            "timeout" => parsed.timeout = Some(argument.timeout()?),
            "on_exhausted" => parsed.hold = argument.choice("hold", "carry_on")?,
            "filter" => parsed.filter = Some(argument.path("a `fn(&E) -> bool`", "is_wanted")?),
            "pattern" => parsed.pattern = Some(argument.named(argument.text("thing.*")?)),
            "batch" => parsed.batch = Some(argument.count(u32::MAX)?),
            "broadcast" => {
                argument.flag()?;
                parsed.broadcast = true;
            }
            "start" => parsed.earliest = argument.choice("earliest", "latest")?,
            "id" => parsed.id = Some(argument.text("billing.invoice")?),
            "renamed_from" => parsed.renamed_from = Some(argument.text("old.id")?),
            _ => return Err(argument.unknown(KNOWN)),
        }
    }
    Ok(parsed)
}

fn arguments(tokens: TokenStream, example: &str) -> Result<Vec<Argument>> {
    let malformed = |error: Error| {
        Error::new(
            error.span(),
            format!("expected arguments such as `{example}`, with commas between"),
        )
    };
    let list =
        Punctuated::<Argument, Token![,]>::parse_terminated.parse2(tokens).map_err(malformed)?;
    let mut arguments = Vec::<Argument>::new();
    for argument in list {
        let name = &argument.name;
        if arguments.iter().any(|earlier| earlier.name == *name) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice; remove one")));
        }
        arguments.push(argument);
    }
    Ok(arguments)
}

/// `name` or `name = value`.
struct Argument {
    name: Ident,
    value: Option<Expr>,
}

impl Parse for Argument {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let name = Ident::parse_any(input)?;
        let mut value = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        // `macro_rules!` wraps what it substitutes in invisible groups.
        while let Some(Expr::Group(group)) = value {
            value = Some(*group.expr);
        }
        Ok(Self { name, value })
    }
}

impl Argument {
    fn named<T>(&self, value: T) -> Named<T> {
        Named { name: self.name.clone(), value }
    }

    fn unknown(&self, known: &str) -> Error {
        Error::new(self.name.span(), format!("unknown argument `{}`; use {known}", self.name))
    }

    fn expected(&self, what: &str, example: &str) -> Error {
        let message = format!("`{0}` takes {what}, as in `{0} = {example}`", self.name);
        match &self.value {
            Some(value) => Error::new_spanned(value, message),
            None => Error::new(self.name.span(), message),
        }
    }

    fn literal(&self) -> Option<&Lit> {
        match &self.value {
            Some(Expr::Lit(ExprLit { lit, .. })) => Some(lit),
            _ => None,
        }
    }

    fn word(&self) -> Option<&Ident> {
        match &self.value {
            Some(Expr::Path(path)) => path.path.get_ident(),
            _ => None,
        }
    }

    fn flag(&self) -> Result<()> {
        let Some(value) = &self.value else { return Ok(()) };
        Err(Error::new_spanned(value, format!("`{0}` takes no value; write just `{0}`", self.name)))
    }

    /// The word `special`, or `None` for the word `default`.
    fn choice(&self, special: &str, default: &str) -> Result<Option<Ident>> {
        match self.word() {
            Some(word) if word == special => Ok(Some(word.clone())),
            Some(word) if word == default => Ok(None),
            _ => Err(self.expected(&format!("`{special}` or `{default}`"), special)),
        }
    }

    fn text(&self, example: &str) -> Result<LitStr> {
        match self.literal() {
            Some(Lit::Str(text)) if !text.value().is_empty() => Ok(text.clone()),
            _ => Err(self.expected("some text in quotes", &format!("{example:?}"))),
        }
    }

    fn count(&self, most: u32) -> Result<u32> {
        let count = match self.literal() {
            Some(Lit::Int(count)) => count.base10_parse().ok(),
            _ => None,
        };
        let count = count.filter(|count| (1..=most).contains(count));
        let limit = if most == u32::MAX { "up".to_owned() } else { format!("to {most}") };
        count.ok_or_else(|| self.expected(&format!("a number from 1 {limit}"), "5"))
    }

    fn path(&self, what: &str, example: &str) -> Result<ExprPath> {
        match &self.value {
            Some(Expr::Path(path)) => Ok(path.clone()),
            _ => Err(self.expected(&format!("the name of {what}"), example)),
        }
    }

    fn field(&self) -> Result<Member> {
        match (self.word(), self.literal()) {
            (Some(name), _) => Ok(Member::Named(name.clone())),
            (_, Some(Lit::Int(index))) => syn::parse2(quote::quote!(#index)),
            _ => Err(self.expected("the name of a field", "device_id")),
        }
    }

    fn timeout(&self) -> Result<Duration> {
        let Some(Lit::Str(text)) = self.literal() else {
            return Err(self.expected("a duration in quotes", "\"30s\""));
        };
        let timeout = duration(&text.value(), text.span())?;
        if timeout.is_zero() {
            return Err(Error::new(
                text.span(),
                "no attempt could finish; for no timeout, remove `timeout`",
            ));
        }
        Ok(timeout)
    }

    fn retry_delay(&self) -> Result<RetryDelay> {
        if let Some(Expr::Path(function)) = &self.value {
            return Ok(RetryDelay::Function(function.clone()));
        }
        let Some(Lit::Str(text)) = self.literal() else {
            let what = "a duration or a range in quotes, or the name of a function";
            return Err(self.expected(what, "\"5s..5m\""));
        };
        let (span, text) = (text.span(), text.value());
        let Some((first, cap)) = text.split_once("..") else {
            return Ok(RetryDelay::Fixed(duration(&text, span)?));
        };
        let (first, cap) = (duration(first, span)?, duration(cap, span)?);
        if first.is_zero() || first > cap {
            let message =
                "the delay doubles from a first value above zero up to a cap, as in \"5s..5m\"";
            return Err(Error::new(span, message));
        }
        Ok(RetryDelay::Doubling { first, cap })
    }
}

fn duration(text: &str, span: Span) -> Result<Duration> {
    humantime::parse_duration(text).map_err(|_| {
        let fix = "write a number and a unit, such as \"250ms\", \"30s\", \"5m\", \"2h\" or \"1d\"";
        Error::new(span, format!("{text:?} is not a duration; {fix}"))
    })
}
