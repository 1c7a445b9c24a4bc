//! One connection to Redis, which both publishes and subscribes.

use std::fmt;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, IntoConnectionInfo, ProtocolVersion, PushInfo, PushKind,
};
use tokio::sync::mpsc;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use super::packet::PATIENCE;
use crate::disk::{Budget, Lease};

/// For the packets that have arrived and are not yet handled. The largest message fits.
const MAX_UNHANDLED: u64 = 96 << 20;
const PACKET_OVERHEAD: u64 = 128;

/// It ends when the connection is lost, or when this server has fallen too far behind.
pub(super) type Arrivals = mpsc::UnboundedReceiver<(Vec<u8>, Lease)>;

pub(super) struct RedisAddress {
    client: Client,
    channel: String,
}

pub(super) struct RedisLink {
    connection: MultiplexedConnection,
    channel: String,
}

/// Without the credentials.
impl fmt::Display for RedisAddress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.client.get_connection_info().addr().fmt(out)
    }
}

impl RedisAddress {
    pub(super) fn new(url: &str) -> Result<Self> {
        // The Redis crate uses the process's provider, and would panic if it could not choose one.
        let _ = aws_lc_rs::default_provider().install_default();
        let info = url.into_connection_info()?;
        // Redis has the same channels in all its databases.
        let channel = format!("oxphp:{}", info.redis_settings().db());
        // Only with RESP3 does the crate let us bound what has arrived.
        let settings =
            (info.redis_settings().clone().set_db(0)).set_protocol(ProtocolVersion::RESP3);
        let info = (info.set_redis_settings(settings))
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let client = Client::open(info)?;
        Ok(Self { client, channel })
    }

    pub(super) async fn connect(&self) -> Result<(RedisLink, Arrivals)> {
        let ((sender, arrivals), budget) = (mpsc::unbounded_channel(), Budget::new(MAX_UNHANDLED));
        let sender = Mutex::new(Some(sender));
        let on_push = move |mut push: PushInfo| {
            let (mut sender, mut lease) = (sender.lock(), budget.lease());
            match (push.kind, push.data.pop()) {
                (PushKind::Message, Some(redis::Value::BulkString(packet)))
                    if lease.try_grow(packet.len() as u64 + PACKET_OVERHEAD) =>
                {
                    sender.as_ref().map(|it| it.send((packet, lease)));
                }
                (PushKind::Message | PushKind::Disconnection, _) => *sender = None,
                _ => {}
            }
            Ok::<_, ()>(())
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE))
            .set_push_sender(on_push);
        let connecting = (self.client).get_multiplexed_async_connection_with_config(&config);
        let (mut connection, channel) = (connecting.await?, self.channel.clone());
        connection.subscribe(&channel).await?;
        Ok((
            RedisLink {
                connection,
                channel,
            },
            arrivals,
        ))
    }
}

impl RedisLink {
    pub(super) async fn publish(&mut self, packet: Vec<u8>) -> Result<()> {
        let mut command = redis::cmd("PUBLISH");
        command.arg(&self.channel).arg(packet);
        let sent = tokio::time::timeout(PATIENCE, command.exec_async(&mut self.connection));
        Ok(sent.await.context("Redis does not answer")??)
    }
}
