//! `#[saga]`, in all three stages. Its expansion goes after the `impl`, which loses the marks on
//! its steps.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, LitStr, Member, Meta, Result,
    Type,
};

use crate::expand::{self, check, local, scoped};
use crate::parse::{self, ConsumerArguments, arguments};
use crate::validate::{conditions, field_name};

const MARKS: [&str; 4] = ["start", "on", "late", "timer"];
const AS_FOR_CONSUMERS: [&str; 6] =
    ["workers", "attempts", "retry_delay", "retry_for", "ignores", "start"];

pub fn saga(arguments: TokenStream, tokens: TokenStream) -> TokenStream {
    let Ok(mut item) = syn::parse2::<ItemImpl>(tokens.clone()) else {
        let error =
            Error::new(Span::call_site(), "`#[saga]` goes on the `impl` of the state's type");
        return tokens.into_iter().chain(error.into_compile_error()).collect();
    };
    let mut steps = Vec::new();
    for member in &mut item.items {
        let ImplItem::Fn(method) = member else { continue };
        let is_mark = |it: &mut Attribute| MARKS.iter().any(|mark| it.path().is_ident(mark));
        let marks: Vec<_> = method.attrs.extract_if(.., is_mark).collect();
        steps.extend(marks.into_iter().map(|mark| (mark, method.clone())));
    }
    let expansion = expand(arguments, &item, &steps).unwrap_or_else(Error::into_compile_error);
    quote!(#item #expansion)
}

fn expand(
    tokens: TokenStream,
    item: &ItemImpl,
    steps: &[(Attribute, ImplItemFn)],
) -> Result<TokenStream> {
    let (mut id, mut start_within) = (None, quote!(::core::option::Option::None));
    let mut options = ConsumerArguments {
        orderings: vec![Ident::new("keyed", Span::call_site())],
        ..Default::default()
    };
    for argument in arguments(tokens, "id = \"orders.fulfilment\"")? {
        match argument.name.to_string().as_str() {
            "id" => id = Some(checked_id(argument.text("orders.fulfilment")?)?),
            "start_within" => {
                let wait = expand::span(&argument.span("an early event could not wait at all")?);
                start_within = quote!(::core::option::Option::Some(#wait));
            }
            name if AS_FOR_CONSUMERS.contains(&name) => {
                parse::consumer_argument(argument, &mut options)?
            }
            _ => {
                return Err(argument.unknown(
                    "`id`, `start_within`, `workers`, `attempts`, `retry_delay`, `retry_for`, `ignores` or `start`",
                ));
            }
        }
    }
    let no_id = "its instances are stored under its ID; add one, as in `#[saga(id = \"orders.fulfilment\")]`";
    let id = id.ok_or_else(|| Error::new(Span::call_site(), no_id))?;
    if let (Some(retry_for), Some(_)) = (&options.retry_for, &options.attempts) {
        return Err(Error::new(
            retry_for.name.span(),
            "`retry_for` takes the place of `attempts`; remove one",
        ));
    }
    let state = &*item.self_ty;
    if item.trait_.is_some() || !item.generics.params.is_empty() {
        return Err(Error::new_spanned(
            state,
            "`#[saga]` goes on a plain `impl`, with no trait and no generics",
        ));
    }
    if !steps.iter().any(|(mark, _)| mark.path().is_ident("start")) {
        return Err(Error::new_spanned(
            state,
            "nothing starts this saga; put `#[start(key = some_field)]` on a function that returns `Self`",
        ));
    }
    let steps =
        steps.iter().map(|(mark, method)| step(state, mark, method)).collect::<Result<Vec<_>>>()?;
    let (config, counts) = (expand::config(&options), expand::count_checks(&options));
    let (name, type_name) =
        (format!("saga:{}", id.value()), state.to_token_stream().to_string().replace(' ', ""));
    Ok(scoped(&quote! {
        use ::eventbus::__private::Undescribed as _;

        #(#counts)*

        static __EVENTBUS_STATE: ::eventbus::Probe = ::eventbus::__private::state_probe::<#state>(
            #name,
            #type_name,
            ::eventbus::__private::Describer::<#state>::DESCRIPTION,
        );

        fn __eventbus_registration() -> ::eventbus::Registration {
            let __steps = ::eventbus::__private::SagaBuilder::<#state>::new(#id, &__EVENTBUS_STATE, #start_within);
            #(#steps)*
            __steps.finish(#config)
        }

        ::eventbus::__private::inventory::submit! {
            ::eventbus::__private::LinkedConsumer {
                id: #id,
                function: ::core::concat!(::core::module_path!(), "::", #type_name),
                registration: __eventbus_registration,
            }
        }
    }))
}

/// The ID is part of the names of the events that fire its timers.
fn checked_id(id: LitStr) -> Result<LitStr> {
    if id.value().split('.').all(is_segment) {
        return Ok(id);
    }
    Err(Error::new(
        id.span(),
        "a saga's ID is ASCII letters, digits, `-` and `_`, with dots between",
    ))
}

fn is_segment(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|it| it.is_ascii_alphanumeric() || matches!(it, b'-' | b'_'))
}

/// The statement that adds the step to `__steps`.
fn step(state: &Type, mark: &Attribute, method: &ImplItemFn) -> Result<TokenStream> {
    let (kind, signature) = (mark.path().require_ident()?, &method.sig);
    let (has_state, has_event) = (kind != "start", kind != "timer");
    let malformed = || {
        let form = match (has_state, has_event) {
            (false, _) => "fn(event: &E, saga: &mut Saga) -> Self",
            (_, true) => "fn(&mut self, event: &E, saga: &mut Saga)",
            (_, false) => "fn(&mut self, saga: &mut Saga)",
        };
        let advice = if signature.asyncness.is_some() {
            "; to do I/O, publish an event for a consumer"
        } else {
            ""
        };
        Error::new(
            signature.ident.span(),
            format!("a `#[{kind}]` step is a plain `{form}`{advice}"),
        )
    };
    let parameters = signature
        .inputs
        .iter()
        .filter_map(|it| if let FnArg::Typed(it) = it { Some(&*it.ty) } else { None });
    let parameters: Vec<_> = parameters.collect();
    let takes_saga = match parameters.len().checked_sub(has_event.into()) {
        Some(count @ (0 | 1)) => count == 1,
        _ => return Err(malformed()),
    };
    if signature.receiver().is_some() != has_state
        || signature.asyncness.is_some()
        || !signature.generics.params.is_empty()
    {
        return Err(malformed());
    }
    let (function, place) = (&signature.ident, signature.ident.span());
    let [own, event, saga] = ["__state", "__event", "__saga"].map(|name| local(name, place));
    let output = local(
        "__output",
        if let syn::ReturnType::Type(_, it) = &signature.output { it.span() } else { place },
    );
    let given = Vec::from_iter(
        [has_state.then_some(&own), has_event.then_some(&event)].into_iter().flatten(),
    );
    let passed = given.iter().copied().chain(takes_saga.then_some(&saga));
    let answer = match has_state {
        true => quote!(::eventbus::__private::HandlerResult::__into_result(#output)),
        false => quote!(::eventbus::__private::Started::<#state, _>::into_state(#output)),
    };
    let call = quote!(|#(#given,)* #saga| {
        let #output = <#state>::#function(#(#passed),*);
        #answer
    });
    let add = if has_event {
        let event = referent(parameters[0]).ok_or_else(malformed)?;
        let key = key(event, mark)?;
        quote!(#kind::<#event>(#key, #call))
    } else {
        let name = function.unraw().to_string();
        if !matches!(mark.meta, Meta::Path(_)) || !is_segment(&name) {
            return Err(Error::new_spanned(
                mark,
                "a timer is named by its function, in ASCII; write just `#[timer]`",
            ));
        }
        quote!(timer(#name, #call))
    };
    let conditions = conditions(&method.attrs);
    Ok(quote!(#(#conditions)* let __steps = __steps.#add;))
}

fn referent(parameter: &Type) -> Option<&Type> {
    match parameter {
        Type::Reference(it) if it.mutability.is_none() => Some(&it.elem),
        Type::Group(group) => referent(&group.elem),
        _ => None,
    }
}

/// The name of the key's fields, and a function that reads them.
fn key(event: &Type, mark: &Attribute) -> Result<TokenStream> {
    let mut fields = Vec::<Member>::new();
    let tokens = if let Meta::Path(_) = &mark.meta {
        TokenStream::new()
    } else {
        mark.meta.require_list()?.tokens.clone()
    };
    for argument in arguments(tokens, "key = order_id")? {
        if argument.name != "key" {
            return Err(argument.unknown("`key`"));
        }
        fields = argument.fields()?;
    }
    let value = local("__event", mark.span());
    let texts = fields
        .iter()
        .map(|it| quote_spanned!(it.span()=> ::eventbus::__private::key_text(&#value.#it)));
    let text = match &Vec::from_iter(texts)[..] {
        [] => {
            let fix = "this event has no key of its own; name the field that says which instance it is for, as in `key = order_id`";
            let has_key = check(event.span(), &quote!(<#event as ::eventbus::Event>::HAS_KEY), fix);
            return Ok(
                quote!({ #has_key (::core::option::Option::None, ::eventbus::__private::own_key) }),
            );
        }
        [one] => one.clone(),
        several => quote!(::eventbus::__private::joined_key(&[#(#several),*])),
    };
    let name = Vec::from_iter(fields.iter().map(field_name)).join(", ");
    Ok(quote!((::core::option::Option::Some(#name), |#value| #text)))
}
