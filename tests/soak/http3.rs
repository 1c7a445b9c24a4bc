//! Requests over HTTP/3, through a library that the server does not use.

use futures_util::stream;
use h3::client::{RequestStream, SendRequest};
use h3::error::{Code, StreamError};
use h3_quinn::{BidiStream, OpenStreams};
use http_body_util::{BodyExt, StreamBody};
use hyper::Request;
use hyper::body::{Buf, Bytes, Frame};
use tokio::sync::oneshot;

use crate::link::{Answer, Body, Failure};

pub const NO_ERROR: u32 = 0x100;

pub type Sender = SendRequest<OpenStreams, Bytes>;
type Stream = RequestStream<BidiStream<Bytes>, Bytes>;

pub async fn handshake(quic: quinn::Connection) -> Result<Sender, Failure> {
    let (mut driver, sender) = h3::client::new(h3_quinn::Connection::new(quic)).await?;
    tokio::spawn(async move { driver.wait_idle().await });
    Ok(sender)
}

/// Dropping a QUIC stream ends it properly, which would pass half a request off as a whole one. So
/// a task sends the request, and resets its stream if the client leaves meanwhile.
pub async fn send(mut sender: Sender, request: Request<Body>) -> Result<Answer, Failure> {
    let (mut tell, sent) = oneshot::channel();
    tokio::spawn(async move {
        let (head, body) = request.into_parts();
        let mut outcome = sender.send_request(Request::from_parts(head, ())).await;
        if let Ok(stream) = &mut outcome {
            let is_whole = tokio::select! {
                result = upload(stream, body) => result.is_ok(),
                () = tell.closed() => false,
            };
            if !is_whole {
                stream.stop_stream(Code::H3_REQUEST_CANCELLED);
            }
        }
        let _ = tell.send(outcome);
    });
    let mut stream = sent.await??;
    let response = stream.recv_response().await?;
    let frames = stream::try_unfold(stream, async |mut stream| {
        let frame = (stream.recv_data().await?)
            .map(|mut data| Frame::data(data.copy_to_bytes(data.remaining())));
        Ok(frame.map(|frame| (frame, stream)))
    });
    Ok(response.map(|()| StreamBody::new(frames).boxed_unsync()))
}

async fn upload(stream: &mut Stream, mut body: Body) -> Result<(), StreamError> {
    while let Some(Ok(frame)) = body.frame().await {
        stream.send_data(frame.into_data().unwrap()).await?;
    }
    stream.finish().await
}
