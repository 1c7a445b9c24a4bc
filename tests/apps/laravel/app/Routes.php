<?php

namespace App;

use Illuminate\Http\Request;
use Illuminate\Routing\Router;
use Illuminate\Support\ServiceProvider;

final class Routes extends ServiceProvider
{
    public function boot(Router $router): void
    {
        $router->get('/api/greet/{name}', fn (Request $request, string $name) => [
            'greeting' => "Hello, $name",
            'language' => $request->query('language'),
            'url' => $request->url(),
        ]);

        $router->middleware('visitor')->group(function (Router $router) {
            $router->get('/guestbook', fn (Request $request) => view('guestbook', [
                'visits' => $request->session()->increment('visits'),
                'entries' => $request->session()->get('entries', []),
            ]));

            $router->post('/guestbook', function (Request $request) {
                $request->session()->push('entries', $request->input('entry'));
                return redirect($request->url(), 303);
            });
        });
    }
}
