//! The ways in which a rule names client addresses.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};

/// An address, a range such as `10.0.0.0/8` or `10.0.0.0/255.0.0.0`, or a beginning such as `10.1`.
pub fn network(written: &[u8]) -> Option<IpNet> {
    let text = str::from_utf8(written).ok()?;
    let (address, mask) = text
        .split_once('/')
        .map_or((text, None), |it| (it.0, Some(it.1)));
    let network = match address.parse::<IpAddr>() {
        Ok(address) => IpNet::from(address.to_canonical()),
        Err(_) => beginning(address)?.into(),
    };
    let Some(mask) = mask else {
        return Some(network);
    };
    match mask.parse::<IpAddr>() {
        Ok(mask) => IpNet::with_netmask(network.addr(), mask).ok(),
        Err(_) => IpNet::new(network.addr(), mask.parse().ok()?).ok(),
    }
}

fn beginning(text: &str) -> Option<Ipv4Net> {
    let (mut octets, mut count) = ([0; 4], 0);
    for part in text.strip_suffix('.').unwrap_or(text).split('.') {
        *octets.get_mut(count)? = part.parse().ok().filter(|_| !part.starts_with('+'))?;
        count += 1;
    }
    Ipv4Net::new(Ipv4Addr::from(octets), 8 * count as u8).ok()
}
