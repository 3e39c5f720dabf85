//! The second stage: the arguments against each other and against the item. What only the compiler
//! can know, such as whether a type is an event, is left to checks in the expansion.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{
    Attribute, Error, ExprPath, Fields, FnArg, Generics, Ident, Item, ItemImpl, LitStr, Member,
    PatType, Result, Safety, Signature, Type,
};

use crate::parse::{ConsumerArguments, Count, EventArguments, Named, Value};

pub struct Event<'a> {
    pub ident: &'a Ident,
    pub name: LitStr,
    pub version: u32,
    pub key: Vec<Member>,
    /// `None` for a struct.
    pub variants: Option<Vec<&'a syn::Variant>>,
    pub upcasts: Option<ExprPath>,
    pub one_way: bool,
}

pub struct Events<'a> {
    pub ident: &'a Ident,
    pub variants: Vec<Variant<'a>>,
}

pub struct Variant<'a> {
    pub attributes: &'a [Attribute],
    pub ident: &'a Ident,
    pub event: &'a Type,
}

pub struct Consumer<'a> {
    pub arguments: ConsumerArguments,
    pub signature: &'a Signature,
    /// For a method, the type of its `impl`.
    pub owner: Option<&'a Type>,
    pub event: &'a Type,
    pub passing: Passing,
    /// Those after the event.
    pub parameters: Vec<&'a PatType>,
}

/// How a handler takes its event.
#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    Reference,
    Value,
    Slice,
}

macro_rules! refuse {
    ($tokens:expr, $($message:tt)+) => {
        return Err(Error::new_spanned($tokens, format!($($message)+)))
    };
}

pub fn event(arguments: EventArguments, item: &Item) -> Result<Event<'_>> {
    let EventArguments { name, version: given, key, upcasts, one_way } = arguments;
    let (ident, generics, shapes, variants) = match item {
        Item::Struct(item) => {
            (&item.ident, &item.generics, vec![(&item.ident, &item.fields)], None)
        }
        Item::Enum(item) => {
            let shapes = item.variants.iter().map(|variant| (&variant.ident, &variant.fields));
            (&item.ident, &item.generics, shapes.collect(), Some(item.variants.iter().collect()))
        }
        _ => return Err(on_attribute("`#[event]` goes on a struct or an enum")),
    };
    let name = name.ok_or_else(|| {
        on_attribute("an event needs a name: `#[event(name = \"thing.happened.v1\")]`")
    })?;
    let version = version(&name, given)?;
    not_generic(generics, "an event", "one name stands for one type, which owns its data")?;
    for key in &key {
        shapes.iter().try_for_each(|(owner, fields)| has_field(owner, fields, key))?;
    }
    if let Some(older) = upcasts.as_ref().filter(|older| older.path.is_ident(ident)) {
        refuse!(older, "an event cannot upcast itself; name the type of an older version");
    }
    Ok(Event { ident, name, version, key, variants, upcasts, one_way })
}

/// PostgreSQL's `eventbus.publish` accepts the same names:
/// `^([A-Za-z0-9_-]+[.])+v(0|[1-9][0-9]{0,8})$`.
fn version(name: &LitStr, given: Option<Named<u32>>) -> Result<u32> {
    let text = name.value();
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if let Some(wrong) = text.chars().find(|&c| !allowed(c)) {
        refuse!(name, "a name cannot hold {wrong:?}; use ASCII letters, digits, `-`, `_` and `.`");
    }
    if text.split('.').any(str::is_empty) {
        refuse!(name, "a name cannot have an empty segment; remove the extra `.`");
    }
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|c| c.is_ascii_digit());
    let Some((stem, digits)) = text.rsplit_once(".v").filter(|(_, digits)| is_number(digits))
    else {
        if let Some(given) = given {
            return Ok(given.value);
        }
        refuse!(
            name,
            "a name ends in its version, as in \"{text}.v1\"; for another producer's name without \
             one, add `version = 1`"
        );
    };
    if let Some(given) = given {
        refuse!(given.name, "this name ends in its version; remove `version`");
    }
    match digits.parse::<u32>() {
        Ok(version) if digits.len() <= 9 && digits == version.to_string() => Ok(version),
        _ => refuse!(name, "a version has up to 9 digits and no leading zero, as in \"{stem}.v1\""),
    }
}

fn has_field(owner: &Ident, fields: &Fields, key: &Member) -> Result<()> {
    let names: Vec<_> = fields.members().map(|field| field_name(&field)).collect();
    let wanted = field_name(key);
    if names.is_empty() {
        refuse!(key, "`{owner}` has no field `{wanted}`; add it, or remove `key`");
    }
    if !names.contains(&wanted) {
        refuse!(
            key,
            "`{owner}` has no field `{wanted}`; add it, or use `{}`",
            names.join("` or `")
        );
    }
    Ok(())
}

pub fn field_name(field: &Member) -> String {
    match field {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

pub fn events(item: &Item) -> Result<Events<'_>> {
    let Item::Enum(item) = item else {
        return Err(on_attribute("`#[events]` goes on an enum whose variants each hold one event"));
    };
    not_generic(&item.generics, "an enum of events", "name each event's type")?;
    if item.variants.is_empty() {
        refuse!(&item.ident, "this enum holds no event; add a variant such as `Paid(OrderPaid)`");
    }
    let mut variants = Vec::<Variant<'_>>::new();
    for variant in &item.variants {
        let ident = &variant.ident;
        let event = match &variant.fields {
            Fields::Unnamed(fields) if fields.unnamed.len() == 1 => &fields.unnamed[0].ty,
            _ => refuse!(ident, "each variant holds exactly one event, as in `{ident}(SomeEvent)`"),
        };
        let text = |event: &Type| event.to_token_stream().to_string();
        let always_there = |other: &&Variant<'_>| conditions(other.attributes).next().is_none();
        let mut rivals = variants.iter().filter(always_there);
        if let Some(Variant { ident: first, .. }) =
            rivals.find(|other| text(other.event) == text(event))
        {
            refuse!(event, "`{first}` already takes this event; remove one of the two variants");
        }
        variants.push(Variant { attributes: &variant.attrs, ident, event });
    }
    Ok(Events { ident: &item.ident, variants })
}

pub fn consumer(arguments: ConsumerArguments, item: &Item) -> Result<Consumer<'_>> {
    let Item::Fn(function) = item else {
        return Err(on_attribute("`#[consumer]` goes on an `async fn`"));
    };
    handler(arguments, &function.sig, None)
}

/// The type whose methods are consumers.
pub fn consumers(item: &ItemImpl) -> Result<&Type> {
    not_generic(&item.generics, "an `impl` of consumers", "name each type")?;
    if let Some((name, _)) = &item.trait_ {
        refuse!(name, "`#[consumers]` goes on a type's own `impl`, and not on that of a trait");
    }
    Ok(&item.self_ty)
}

pub fn handler<'a>(
    arguments: ConsumerArguments,
    signature: &'a Signature,
    owner: Option<&'a Type>,
) -> Result<Consumer<'a>> {
    compatible(&arguments)?;
    let mut parameters = callable(signature, owner.is_some())?;
    if parameters.is_empty() {
        refuse!(&signature.ident, "a handler takes its event first: add `event: &SomeEvent`");
    }
    let first = &*parameters.remove(0).ty;
    let (event, passing) = event_parameter(first)?;
    match (&arguments.batch, passing) {
        (Some(_), Passing::Reference | Passing::Value) => {
            refuse!(first, "with `batch`, take the events as a slice: `&[E]`")
        }
        (None, Passing::Slice) => {
            refuse!(first, "a slice of events needs a batch size: `#[consumer(batch = 100)]`")
        }
        _ => {}
    }
    for PatType { ty, .. } in &parameters {
        if passing == Passing::Slice
            && matches!(bare(ty), Type::Reference(to) if is_named(&to.elem, "Metadata"))
        {
            refuse!(ty, "each event of a batch has its own metadata; take `&[Metadata]`");
        }
    }
    let unconditional =
        parameters.iter().filter(|parameter| conditions(&parameter.attrs).next().is_none());
    let mut connections = unconditional.filter(
        |parameter| matches!(bare(&parameter.ty), Type::Reference(to) if to.mutability.is_some()),
    );
    if let Some(isolation) = arguments.isolation.as_ref().filter(|_| parameters.is_empty()) {
        refuse!(
            &isolation.name,
            "`isolation` needs a handler that takes a connection, such as `&mut PgConnection`"
        );
    }
    if let Some(second) = connections.nth(1) {
        refuse!(&second.ty, "a handler has one transaction; remove this second `&mut` parameter");
    }
    Ok(Consumer { arguments, signature, owner, event, passing, parameters })
}

fn compatible(arguments: &ConsumerArguments) -> Result<()> {
    let ConsumerArguments {
        orderings, workers, hold, broadcast, earliest, id, renamed_from, ..
    } = arguments;
    if let [first, second, ..] = &orderings[..] {
        refuse!(second, "`{first}` and `{second}` are different orders; keep one");
    }
    let ordering = orderings.first().map_or_else(|| "fifo".to_owned(), Ident::to_string);
    if let Some(workers) = workers.as_ref().filter(|_| ordering == "fifo") {
        refuse!(
            &workers.name,
            "a `fifo` consumer runs one event at a time; make it `keyed` or `unordered`, or remove `workers`"
        );
    }
    if let Some(hold) = hold.as_ref().filter(|_| ordering == "unordered") {
        refuse!(hold, "an `unordered` consumer has no order to hold; use `fifo` or `keyed`");
    }
    flow_is_compatible(arguments, &ordering)?;
    if let Some(earliest) = earliest.as_ref().filter(|_| *broadcast) {
        refuse!(earliest, "a `broadcast` consumer starts with its node; remove `start = earliest`");
    }
    if let (Some(Value::Literal(id)), Some(Value::Literal(old))) = (id, renamed_from)
        && id.value() == old.value()
    {
        refuse!(old, "this is the consumer's own ID; give the ID that it had before");
    }
    Ok(())
}

fn flow_is_compatible(arguments: &ConsumerArguments, ordering: &str) -> Result<()> {
    let ConsumerArguments { pause_after, concurrency, concurrency_per_tenant, .. } = arguments;
    if let (Some(retry_for), Some(_)) = (&arguments.retry_for, &arguments.attempts) {
        refuse!(&retry_for.name, "`retry_for` takes the place of `attempts`; keep one");
    }
    if let (Some(group), None) = (&arguments.rate_group, &arguments.rate) {
        refuse!(&group.name, "`rate_group` shares a rate; add one, as in `rate = \"10/s\"`");
    }
    if let Some(key) = arguments.key.as_ref().filter(|_| ordering != "keyed") {
        refuse!(
            &key.name,
            "`key` says what a `keyed` consumer orders by; add `keyed`, or remove `key`"
        );
    }
    if let Some(Count { name, value: Value::Literal(1), .. }) = pause_after {
        refuse!(name, "one failure is no outage; give 2 or more, or return `Failure::unavailable`");
    }
    if let (
        Some(Count { value: Value::Literal(all), .. }),
        Some(Count { name, value: Value::Literal(each), .. }),
    ) = (concurrency, concurrency_per_tenant)
        && each > all
    {
        refuse!(
            name,
            "one tenant cannot run more than `concurrency` allows for all; lower this, or raise that"
        );
    }
    let counts =
        [pause_after, concurrency, concurrency_per_tenant].into_iter().flatten().map(|it| &it.name);
    let mut parallel =
        counts.chain(&arguments.fair).chain(arguments.rate_per_tenant.iter().map(|it| &it.name));
    if let Some(name) = parallel.next().filter(|_| ordering == "fifo") {
        refuse!(
            name,
            "a `fifo` consumer waits for one event at a time; make it `keyed` or `unordered`, or remove `{name}`"
        );
    }
    Ok(())
}

/// The parameters of a function that the adapter can call.
fn callable(signature: &Signature, is_method: bool) -> Result<Vec<&PatType>> {
    if signature.asyncness.is_none() {
        refuse!(signature.fn_token, "a handler must be async: write `async fn`");
    }
    if let Safety::Unsafe(token) = &signature.safety {
        refuse!(token, "a handler must be safe to call; move `unsafe` into its body");
    }
    not_generic(&signature.generics, "a handler", "name each type, and leave lifetimes out")?;
    let mut parameters = Vec::new();
    for input in &signature.inputs {
        let parameter = match input {
            FnArg::Typed(parameter) => parameter,
            _ if !is_method => refuse!(input, "this is a method; put `#[consumers]` on its `impl`"),
            _ if input.to_token_stream().to_string().replace(' ', "") == "&self" => continue,
            _ => refuse!(input, "handlers share their state; take `&self`"),
        };
        if mentions_impl(parameter.ty.to_token_stream()) {
            refuse!(&parameter.ty, "a handler cannot be generic; name the type instead of `impl`");
        }
        if let Type::Reference(reference) = bare(&parameter.ty)
            && let Some(lifetime) = reference.lifetime.as_ref().filter(|it| it.ident != "_")
        {
            refuse!(lifetime, "this is only lent for the call; remove `{lifetime}`");
        }
        parameters.push(parameter);
    }
    Ok(parameters)
}

fn event_parameter(parameter: &Type) -> Result<(&Type, Passing)> {
    let (event, passing) = match bare(parameter) {
        Type::Reference(reference) if reference.mutability.is_some() => {
            refuse!(parameter, "the first parameter is the event, which consumers share; take `&E`")
        }
        Type::Reference(reference) => match bare(&reference.elem) {
            Type::Slice(slice) => (bare(&slice.elem), Passing::Slice),
            event => (event, Passing::Reference),
        },
        event => (event, Passing::Value),
    };
    let could_be_an_event = match event {
        Type::Path(path) => {
            path.path.segments.iter().all(|segment| segment.arguments.is_none())
                && !is_named(event, "str")
        }
        other => matches!(other, Type::Macro(_)),
    };
    if !could_be_an_event {
        refuse!(parameter, "the first parameter is the event: `&E`, `E`, or `&[E]` with `batch`");
    }
    Ok((event, passing))
}

fn not_generic(generics: &Generics, what: &str, fix: &str) -> Result<()> {
    if !generics.params.is_empty() {
        refuse!(generics, "{what} cannot be generic; {fix}");
    }
    Ok(())
}

/// The `#[cfg]`s of a variant or a parameter, which are still unresolved when a macro sees them.
pub fn conditions(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"))
}

/// The type without parentheses, or the invisible ones of `macro_rules!`.
fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

fn is_named(ty: &Type, name: &str) -> bool {
    matches!(bare(ty), Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == name))
}

fn mentions_impl(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => word == "impl",
        TokenTree::Group(group) => mentions_impl(group.stream()),
        _ => false,
    })
}

fn on_attribute(message: &str) -> Error {
    Error::new(Span::call_site(), message)
}
