//! Attributes, events and status. What exceeds a limit is left out.

use std::borrow::Cow;

use shm_proto::spans::{
    Attribute, AttributeValue, Details, EventKind, RequestError, SpanEvent, SpanId, SpanStatus,
};

use super::Tree;

/// For one request.
pub(super) const TEXT_BUDGET: usize = 16 << 20;

/// For one span, and for one event. It is OpenTelemetry's usual limit.
const MAX_ITEMS: usize = 128;

/// What an attribute or event takes beside its text.
const ITEM_BYTES: usize = 64;

fn size((key, value): &Attribute) -> usize {
    match value {
        AttributeValue::Text(text) => ITEM_BYTES + key.len() + text.len(),
        _ => ITEM_BYTES + key.len(),
    }
}

impl Tree {
    pub(super) fn afford(&mut self, bytes: usize) -> bool {
        let left = self.text_budget.checked_sub(bytes);
        left.map(|left| self.text_budget = left).is_some()
    }

    /// `None` for an unknown span, or if `bytes` more are too many.
    fn details(&mut self, id: SpanId, bytes: usize) -> Option<&mut Details> {
        (self.span_mut(id).is_some() && self.afford(bytes))
            .then(|| self.recorded.details.entry(id).or_default())
    }

    pub(crate) fn set_attribute(
        &mut self,
        id: SpanId,
        key: impl Into<Cow<'static, str>>,
        value: impl Into<AttributeValue>,
    ) {
        let attribute = (key.into(), value.into());
        let Some(Details { attributes, .. }) = self.details(id, size(&attribute)) else {
            return;
        };
        self.text_budget += match attributes.iter().position(|old| old.0 == attribute.0) {
            Some(old) => size(&std::mem::replace(&mut attributes[old], attribute)),
            None if attributes.len() == MAX_ITEMS => size(&attribute),
            None => return attributes.push(attribute),
        };
    }

    pub(crate) fn add_event(
        &mut self,
        id: SpanId,
        kind: EventKind,
        name: impl Into<Cow<'static, str>>,
        mut attributes: Vec<Attribute>,
    ) {
        attributes.truncate(MAX_ITEMS);
        let (name, time) = (name.into(), self.now());
        let bytes = ITEM_BYTES + name.len() + attributes.iter().map(size).sum::<usize>();
        match self.details(id, bytes) {
            // The error that ends a span says more than any event before it.
            Some(full)
                if full.events.len() >= MAX_ITEMS + usize::from(kind == EventKind::Exception) =>
            {
                self.text_budget += bytes;
            }
            Some(details) => details.events.push(SpanEvent {
                kind,
                name,
                time,
                attributes,
            }),
            None => {}
        }
    }

    pub(crate) fn errors(&mut self) -> &mut Vec<RequestError> {
        &mut self.recorded.errors
    }

    pub(crate) fn set_status(&mut self, id: SpanId, mut status: SpanStatus) {
        if let SpanStatus::Error(message) = &mut status
            && !self.afford(message.len())
        {
            *message = String::new();
        }
        if let Some(details) = self.details(id, 0) {
            details.status = status;
        }
    }
}
