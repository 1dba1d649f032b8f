//! The actions with which a proxy answers a request itself.

use mizzen_api::networking::{DirectResponse, Redirect, RedirectPort};
use mizzen_wire::envoy::config::core::v3::DataSource;
use mizzen_wire::envoy::config::core::v3::data_source::Specifier;
use mizzen_wire::envoy::config::route::v3::redirect_action::{
    PathRewriteSpecifier, RedirectResponseCode, SchemeRewriteSpecifier,
};
use mizzen_wire::envoy::config::route::v3::{DirectResponseAction, RedirectAction};

use super::Site;

pub(super) fn redirect(redirect: &Redirect, site: &Site) -> RedirectAction {
    let derived =
        (redirect.derive_port == Some(RedirectPort::FromRequestPort)).then_some(site.port.into());
    let port = match (redirect.port.or(derived), redirect.scheme.as_str(), site.is_tls) {
        (Some(80), "http", _) | (Some(80), "", false) | (None, ..) => 0,
        (Some(443), "https", _) | (Some(443), "", true) => 0,
        (Some(port), ..) => port,
    };
    let code = match redirect.redirect_code {
        302 => RedirectResponseCode::Found,
        303 => RedirectResponseCode::SeeOther,
        307 => RedirectResponseCode::TemporaryRedirect,
        308 => RedirectResponseCode::PermanentRedirect,
        _ => RedirectResponseCode::MovedPermanently,
    };
    let scheme = (!redirect.scheme.is_empty()).then(|| String::from(&redirect.scheme));
    RedirectAction {
        scheme_rewrite_specifier: scheme.map(SchemeRewriteSpecifier::SchemeRedirect),
        host_redirect: (&redirect.authority).into(),
        port_redirect: port,
        path_rewrite_specifier: Some(match redirect.replaces_prefix {
            true => PathRewriteSpecifier::PrefixRewrite((&redirect.uri).into()),
            false => PathRewriteSpecifier::PathRedirect((&redirect.uri).into()),
        }),
        response_code: code.into(),
        strip_query: false,
    }
}

pub(super) fn direct(DirectResponse { status, body }: &DirectResponse) -> DirectResponseAction {
    let text = body.string.as_ref().map(|text| Specifier::InlineString(text.into()));
    let content = text.or_else(|| Some(Specifier::InlineBytes(body.bytes.clone()?.into())));
    DirectResponseAction {
        status: *status,
        body: content.map(|content| DataSource { specifier: Some(content), ..Default::default() }),
        ..Default::default()
    }
}
