//! `#[consumers]`: each `#[consumer]` of an `impl` goes through the usual stages, and its expansion
//! goes after the `impl`.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Attribute, Error, ImplItem, ImplItemFn, ItemImpl, Meta, Result, Type};

use crate::{expand, parse, validate};

pub fn consumers(arguments: TokenStream, tokens: TokenStream) -> TokenStream {
    let Ok(mut item) = syn::parse2::<ItemImpl>(tokens.clone()) else {
        let error = Error::new(Span::call_site(), "`#[consumers]` goes on an `impl`");
        return tokens.into_iter().chain(error.into_compile_error()).collect();
    };
    let mut methods = Vec::new();
    for member in &mut item.items {
        let ImplItem::Fn(method) = member else { continue };
        let marks: Vec<_> = method.attrs.extract_if(.., |it| is_consumer(it)).collect();
        methods.extend(marks.into_iter().map(|mark| (mark, method.clone())));
    }
    let expansions = parse::consumers(arguments).and_then(|()| {
        let owner = validate::consumers(&item)?;
        if methods.is_empty() {
            let message = "no method of this `impl` is a consumer; put `#[consumer]` on one";
            return Err(Error::new_spanned(owner, message));
        }
        let each = methods.iter().map(|(mark, method)| consumer(owner, mark, method));
        Ok(each.map(|it| it.unwrap_or_else(Error::into_compile_error)).collect())
    });
    let expansions: TokenStream = expansions.unwrap_or_else(Error::into_compile_error);
    quote!(#item #expansions)
}

fn is_consumer(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == "consumer")
}

fn consumer(owner: &Type, mark: &Attribute, method: &ImplItemFn) -> Result<TokenStream> {
    let arguments = match &mark.meta {
        Meta::Path(_) => TokenStream::new(),
        other => other.require_list()?.tokens.clone(),
    };
    let arguments = parse::consumer(without_self(arguments, owner))?;
    let signature = syn::parse2(without_self(method.sig.to_token_stream(), owner))?;
    let expansion = expand::consumer(&validate::handler(arguments, &signature, Some(owner))?);
    let (conditions, path) = (validate::conditions(&method.attrs), mark.path());
    // The attribute is gone, so its import would otherwise be reported as unused.
    Ok(quote! {
        #(#conditions)*
        const _: () = {
            #[allow(unused_imports)]
            use #path as _;
            #expansion
        };
    })
}

/// Outside the `impl`, `Self` has no meaning.
fn without_self(tokens: TokenStream, owner: &Type) -> TokenStream {
    let mut tokens = tokens.into_iter().peekable();
    let mut replaced = TokenStream::new();
    while let Some(token) = tokens.next() {
        let is_path = matches!(tokens.peek(), Some(TokenTree::Punct(it)) if it.as_char() == ':');
        match token {
            TokenTree::Ident(word) if word == "Self" && is_path => {
                replaced.extend(quote!(<#owner>))
            }
            TokenTree::Ident(word) if word == "Self" => owner.to_tokens(&mut replaced),
            TokenTree::Group(group) => {
                let mut inner = Group::new(group.delimiter(), without_self(group.stream(), owner));
                inner.set_span(group.span());
                inner.to_tokens(&mut replaced);
            }
            other => other.to_tokens(&mut replaced),
        }
    }
    replaced
}
