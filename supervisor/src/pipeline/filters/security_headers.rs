//! Protective headers, added only where the application has not decided for itself.

use http::header::{CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS};
use http::{HeaderMap, HeaderValue};

use crate::config::Framing;

pub(super) fn add(headers: &mut HeaderMap, framing: Framing) {
    const fn value(text: &'static str) -> HeaderValue {
        HeaderValue::from_static(text)
    }
    // Going over a response's few names once costs less than looking up three.
    let [mut has_sniffing, mut has_option, mut has_policy] = [false; 3];
    for name in headers.keys() {
        has_sniffing |= name == X_CONTENT_TYPE_OPTIONS;
        has_option |= name == X_FRAME_OPTIONS;
        has_policy |= name == CONTENT_SECURITY_POLICY;
    }
    if !has_sniffing {
        headers.insert(X_CONTENT_TYPE_OPTIONS, const { value("nosniff") });
    }
    let (option, policy) = match framing {
        Framing::SameOrigin => const { (value("SAMEORIGIN"), value("frame-ancestors 'self'")) },
        Framing::Deny => const { (value("DENY"), value("frame-ancestors 'none'")) },
        Framing::Off => return,
    };
    let policies = || headers.get_all(CONTENT_SECURITY_POLICY).into_iter();
    if has_option || (has_policy && policies().any(has_frame_ancestors)) {
        return;
    }
    headers.insert(X_FRAME_OPTIONS, option);
    if !has_policy {
        headers.insert(CONTENT_SECURITY_POLICY, policy);
    }
}

fn has_frame_ancestors(policy: &HeaderValue) -> bool {
    (policy.as_bytes().split(|byte| b";,".contains(byte)))
        .filter_map(|directive| directive.trim_ascii().split(u8::is_ascii_whitespace).next())
        .any(|name| name.eq_ignore_ascii_case(b"frame-ancestors"))
}
