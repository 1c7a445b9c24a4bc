<?php

namespace App\Http;

use App\Jobs\Thank;
use App\Models\Review;
use Illuminate\Http\Request;
use Illuminate\Support\Facades\DB;

final class Guestbook
{
    public function greet(Request $request, string $name)
    {
        return ['greeting' => "Hello, $name", 'language' => $request->query('language'), 'url' => $request->url()];
    }

    public function books(Request $request)
    {
        $filter = $request->validate(['since' => 'required|integer|min:1000']);
        return DB::table('books')->where('year', '>=', $filter['since'])->orderBy('year')->get();
    }

    public function reviews()
    {
        return Review::orderBy('id')->limit(20)->get();
    }

    public function thank(string $name)
    {
        dispatch(new Thank($name));
        return response()->noContent(202);
    }

    public function lobby()
    {
        return view('lobby', ['rooms' => range(1, 20)]);
    }

    public function welcome(Request $request)
    {
        return view('welcome', ['visits' => $request->session()->increment('visits'), 'rooms' => range(1, 20)]);
    }

    public function show(Request $request)
    {
        return view('guestbook', [
            'visits' => $request->session()->increment('visits'),
            'entries' => $request->session()->get('entries', []),
        ]);
    }

    public function sign(Request $request)
    {
        $request->session()->push('entries', $request->input('entry'));
        return redirect($request->url(), 303);
    }

    public function exhaust()
    {
        ini_set('memory_limit', '32M');
        return strlen(str_repeat('x', 64 << 20));
    }
}
