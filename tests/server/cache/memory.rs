//! The cache's size.

use super::purging::cached_neighbours;
use super::*;
use crate::isolation::request;

#[test]
fn a_site_stays_within_its_share_and_evicts_no_page_of_another() {
    let mut sites = cached_neighbours("page_cache_bytes = 2097152");
    sites.builder = sites.builder.with_internal();
    (sites.shop, sites.blog) = Default::default();
    sites.save();
    let server = sites.builder.start_on(&sites.site);
    let visit = |site, target| outcome(&request(&server, site, target).send());
    assert_eq!(visit("blog", "/page.php"), STORED);
    let mut connection = server.connect();
    for number in 0..500 {
        connection.send(format!(
            "GET /page.php?{number} HTTP/1.1\r\nHost: shop.test\r\n\r\n"
        ));
        assert_eq!(outcome(&connection.read_response()), STORED);
    }
    let of_shop = |name: &str| server.metric(&format!("oxphp_page_cache_{name}{{site=\"shop\"}}"));
    assert_eq!(of_shop("capacity_bytes"), 1 << 20);
    assert!((900_000..=1 << 20).contains(&of_shop("bytes")));
    assert_eq!(visit("shop", "/page.php?499"), HIT);
    assert_eq!(visit("shop", "/page.php?250"), STORED);
    assert_eq!(visit("blog", "/page.php"), HIT);
}
