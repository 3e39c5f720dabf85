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

/// An argument's value: one that the macro can check, or a constant, which only the compiler knows.
pub enum Value<T> {
    Literal(T),
    Constant(Expr),
}

pub struct Count {
    pub name: Ident,
    pub value: Value<u32>,
    pub most: u32,
}

impl Count {
    pub fn rule(&self) -> String {
        let limit =
            if self.most == u32::MAX { "up".to_owned() } else { format!("to {}", self.most) };
        format!("a number from 1 {limit}")
    }
}

#[derive(Default)]
pub struct EventArguments {
    pub name: Option<LitStr>,
    pub version: Option<Named<u32>>,
    pub key: Vec<Member>,
    pub upcasts: Option<ExprPath>,
    pub one_way: bool,
}

#[derive(Default)]
pub struct ConsumerArguments {
    /// `fifo`, `unordered` or `keyed`.
    pub orderings: Vec<Ident>,
    pub workers: Option<Count>,
    pub attempts: Option<Count>,
    pub retry_delay: Option<RetryDelay>,
    pub timeout: Option<Value<Duration>>,
    pub hold: Option<Ident>,
    /// The name of a variant of `Isolation`.
    pub isolation: Option<Named<Ident>>,
    pub filter: Option<ExprPath>,
    pub ignores: Vec<Value<LitStr>>,
    pub pattern: Option<Named<Value<LitStr>>>,
    pub batch: Option<Count>,
    pub broadcast: bool,
    pub earliest: Option<Ident>,
    pub id: Option<Value<LitStr>>,
    pub renamed_from: Option<Value<LitStr>>,
    pub retry_for: Option<Named<Value<Duration>>>,
    pub pause_after: Option<Count>,
    pub rate: Option<Named<Value<LitStr>>>,
    pub rate_per_tenant: Option<Named<Value<LitStr>>>,
    pub rate_group: Option<Named<Value<LitStr>>>,
    pub concurrency: Option<Count>,
    pub concurrency_per_tenant: Option<Count>,
    pub fair: Option<Ident>,
    pub key: Option<Named<ExprPath>>,
}

pub enum RetryDelay {
    Fixed(Duration),
    Doubling {
        first: Duration,
        cap: Duration,
    },
    /// A function, or a constant `Duration`.
    Named(Expr),
}

pub fn event(tokens: TokenStream) -> Result<EventArguments> {
    let mut parsed = EventArguments::default();
    for argument in arguments(tokens, "name = \"thing.happened.v1\"")? {
        match argument.name.to_string().as_str() {
            "name" => parsed.name = Some(argument.text("thing.happened.v1")?),
            "version" => parsed.version = Some(argument.named(argument.version()?)),
            "key" => parsed.key = argument.fields()?,
            "upcasts" => {
                parsed.upcasts = Some(argument.path("the older version's type", "ThingV1")?)
            }
            "one_way" => {
                argument.flag()?;
                parsed.one_way = true;
            }
            _ => return Err(argument.unknown("`name`, `version`, `key`, `upcasts` or `one_way`")),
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

pub fn consumers(tokens: TokenStream) -> Result<()> {
    if tokens.is_empty() {
        return Ok(());
    }
    let message = "`#[consumers]` takes no arguments; give them to each method's `#[consumer(…)]`";
    Err(Error::new_spanned(tokens, message))
}

pub fn consumer(tokens: TokenStream) -> Result<ConsumerArguments> {
    let mut parsed = ConsumerArguments::default();
    for argument in arguments(tokens, "id = \"billing.invoice\"")? {
        consumer_argument(argument, &mut parsed)?;
    }
    Ok(parsed)
}

pub fn consumer_argument(argument: Argument, parsed: &mut ConsumerArguments) -> Result<()> {
    const KNOWN: &str = "`fifo`, `unordered`, `keyed`, `workers`, `attempts`, `retry_delay`, \
        `timeout`, `on_exhausted`, `isolation`, `filter`, `pattern`, `ignores`, `batch`, \
        `retry_for`, `pause_after`, `rate`, `rate_per_tenant`, `rate_group`, `concurrency`, \
        `concurrency_per_tenant`, `fair`, `key`, `broadcast`, `start`, `id` or `renamed_from`";
    match argument.name.to_string().as_str() {
        "fifo" | "unordered" | "keyed" => {
            argument.flag()?;
            parsed.orderings.push(argument.name);
        }
        "workers" => parsed.workers = Some(argument.count(MOST_WORKERS)?),
        "attempts" => parsed.attempts = Some(argument.count(u32::MAX)?),
        "retry_delay" => parsed.retry_delay = Some(argument.retry_delay()?),
        "timeout" => {
            parsed.timeout =
                Some(argument.span("no attempt could finish; for no timeout, remove `timeout`")?)
        }
        "retry_for" => {
            parsed.retry_for =
                Some(argument.named(argument.span("for no retry, write `attempts = 1`")?))
        }
        "pause_after" => parsed.pause_after = Some(argument.count(u32::MAX)?),
        "rate" => parsed.rate = Some(argument.named(argument.text_or_constant("10/s")?)),
        "rate_per_tenant" => {
            parsed.rate_per_tenant = Some(argument.named(argument.text_or_constant("100/m")?))
        }
        "rate_group" => {
            parsed.rate_group = Some(argument.named(argument.text_or_constant("payments-api")?))
        }
        "concurrency" => parsed.concurrency = Some(argument.count(u32::MAX)?),
        "concurrency_per_tenant" => parsed.concurrency_per_tenant = Some(argument.count(u32::MAX)?),
        "fair" => {
            argument.flag()?;
            parsed.fair = Some(argument.name);
        }
        "key" => {
            let function = argument.path("a `fn(&E, &Envelope) -> impl Display`", "by_customer")?;
            parsed.key = Some(argument.named(function));
        }
        "on_exhausted" => parsed.hold = argument.choice("hold", "carry_on")?,
        "isolation" => parsed.isolation = Some(argument.named(argument.isolation()?)),
        "ignores" => parsed.ignores = argument.texts("thing.happened.v2")?,
        "filter" => parsed.filter = Some(argument.path("a `fn(&E) -> bool`", "is_wanted")?),
        "pattern" => parsed.pattern = Some(argument.named(argument.text_or_constant("thing.*")?)),
        "batch" => parsed.batch = Some(argument.count(u32::MAX)?),
        "broadcast" => {
            argument.flag()?;
            parsed.broadcast = true;
        }
        "start" => parsed.earliest = argument.choice("earliest", "latest")?,
        "id" => parsed.id = Some(argument.text_or_constant("billing.invoice")?),
        "renamed_from" => parsed.renamed_from = Some(argument.text_or_constant("old.id")?),
        _ => return Err(argument.unknown(KNOWN)),
    }
    Ok(())
}

pub fn arguments(tokens: TokenStream, example: &str) -> Result<Vec<Argument>> {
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
pub struct Argument {
    pub name: Ident,
    value: Option<Expr>,
}

impl Parse for Argument {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let name = Ident::parse_any(input)?;
        let value = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Self { name, value: value.map(ungrouped) })
    }
}

/// `macro_rules!` wraps what it substitutes in invisible groups.
fn ungrouped(value: Expr) -> Expr {
    if let Expr::Group(group) = value { ungrouped(*group.expr) } else { value }
}

impl Argument {
    fn named<T>(&self, value: T) -> Named<T> {
        Named { name: self.name.clone(), value }
    }

    pub fn unknown(&self, known: &str) -> Error {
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

    pub fn text(&self, example: &str) -> Result<LitStr> {
        match self.literal() {
            Some(Lit::Str(text)) if !text.value().is_empty() => Ok(text.clone()),
            _ => Err(self.expected("some text in quotes", &format!("{example:?}"))),
        }
    }

    /// A path to a constant, or an expression that the compiler can work out. Capitals tell a
    /// constant from a word that lacks its quotes.
    fn constant<T>(&self) -> Option<Value<T>> {
        let is_constant = |value: &&Expr| match value {
            Expr::Path(path) => path
                .path
                .segments
                .last()
                .is_some_and(|last| !last.ident.to_string().contains(char::is_lowercase)),
            other => matches!(other, Expr::Binary(_) | Expr::Call(_) | Expr::Macro(_)),
        };
        self.value.as_ref().filter(is_constant).cloned().map(Value::Constant)
    }

    fn text_or_constant(&self, example: &str) -> Result<Value<LitStr>> {
        self.constant().map_or_else(|| self.text(example).map(Value::Literal), Ok)
    }

    /// One text, or a list of them in brackets.
    fn texts(&self, example: &str) -> Result<Vec<Value<LitStr>>> {
        let Some(Expr::Array(list)) = &self.value else {
            return Ok(vec![self.text_or_constant(example)?]);
        };
        let item =
            |value: &Expr| Self { name: self.name.clone(), value: Some(ungrouped(value.clone())) };
        list.elems.iter().map(|value| item(value).text_or_constant(example)).collect()
    }

    fn isolation(&self) -> Result<Ident> {
        let variant = match self.word().map(Ident::to_string).as_deref() {
            Some("read_committed") => "ReadCommitted",
            Some("repeatable_read") => "RepeatableRead",
            Some("serializable") => "Serializable",
            _ => {
                let levels = "`read_committed`, `repeatable_read` or `serializable`";
                return Err(self.expected(levels, "serializable"));
            }
        };
        Ok(Ident::new(variant, Span::call_site()))
    }

    fn version(&self) -> Result<u32> {
        let number = match self.literal() {
            Some(Lit::Int(number)) => number.base10_parse().ok(),
            _ => None,
        };
        number.ok_or_else(|| self.expected("a number", "1"))
    }

    pub fn count(&self, most: u32) -> Result<Count> {
        let count = |value| Count { name: self.name.clone(), value, most };
        let literal = match self.literal() {
            Some(Lit::Int(number)) => number.base10_parse().ok(),
            _ => None,
        };
        let literal = literal.filter(|number| (1..=most).contains(number)).map(Value::Literal);
        let wrong = || self.expected(&count(Value::Literal(0)).rule(), "5");
        literal.or_else(|| self.constant()).map(count).ok_or_else(wrong)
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

    /// One field, or several in parentheses.
    pub fn fields(&self) -> Result<Vec<Member>> {
        let item =
            |value: &Expr| Self { name: self.name.clone(), value: Some(ungrouped(value.clone())) };
        match &self.value {
            Some(Expr::Tuple(list)) if !list.elems.is_empty() => {
                list.elems.iter().map(|it| item(it).field()).collect()
            }
            Some(Expr::Paren(one)) => item(&one.expr).fields(),
            _ => Ok(vec![self.field()?]),
        }
    }

    pub fn span(&self, if_zero: &str) -> Result<Value<Duration>> {
        if let Some(constant) = self.constant() {
            return Ok(constant);
        }
        let Some(Lit::Str(text)) = self.literal() else {
            return Err(self.expected("a duration in quotes", "\"30s\""));
        };
        let span = duration(&text.value(), text.span())?;
        if span.is_zero() {
            return Err(Error::new(text.span(), if_zero));
        }
        Ok(Value::Literal(span))
    }

    fn retry_delay(&self) -> Result<RetryDelay> {
        if let Some(named @ (Expr::Path(_) | Expr::Call(_))) = &self.value {
            return Ok(RetryDelay::Named(named.clone()));
        }
        let Some(Lit::Str(text)) = self.literal() else {
            let what = "a duration or a range in quotes, or the name of a constant or a function";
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
