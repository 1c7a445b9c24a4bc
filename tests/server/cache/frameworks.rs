//! Laravel and Symfony reach the cache through their own calls.

use test_support::Site;

use super::*;

const LARAVEL: &str = r"<?php use Illuminate\Support\Facades\Route;
    use Illuminate\Http\Middleware\SetCacheHeaders;
    $page = fn () => response(bin2hex(random_bytes(8)))->header('Cache-Tag', 'news');
    Route::get('/news', $page)->middleware(SetCacheHeaders::class . ':public;s_maxage=300');
    Route::get('/unmarked', $page);
    Route::get('/publish', fn () => oxphp_cache_purge('news'));";

const SYMFONY: &str = r"<?php namespace App;
    use Symfony\Component\HttpFoundation\Response;
    use Symfony\Component\Routing\Attribute\Route;
    #[\Symfony\Component\HttpKernel\Attribute\AsController]
    class News {
        #[Route('/unmarked')]
        function page() { return new Response(bin2hex(random_bytes(8)), 200, ['Cache-Tag' => 'news']); }
        #[Route('/news')]
        function marked() { return $this->page()->setSharedMaxAge(300); }
        #[Route('/publish')]
        function publish() { oxphp_cache_purge('news'); return new Response(); }
    }";

fn check(framework: &str, path: &str, code: &str) {
    let site = Site::builder().app(framework).file(path, code).build();
    let builder = Server::builder().workers(1).env("PAGE_CACHE", "on");
    let server = builder.start_preset(framework, &site);
    assert_eq!(outcomes(&server, "/unmarked", &[]), [MISS; 2]);
    for _ in 0..2 {
        let [first, second] = [(); 2].map(|()| server.get("/news").assert_status(200));
        assert_eq!([outcome(&first), outcome(&second)], [STORED, HIT]);
        assert_eq!(first.text(), second.text());
        server.get("/publish").assert_status(200);
    }
}

#[test]
fn laravel_caches_a_route_through_its_middleware() {
    check("laravel", "../routes/web.php", LARAVEL);
}

#[test]
fn symfony_caches_a_response_with_a_shared_lifetime() {
    check("symfony", "../src/News.php", SYMFONY);
}
