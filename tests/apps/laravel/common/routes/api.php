<?php

use App\Http\{Guestbook, Orders};
use Illuminate\Support\Facades\Route;

Route::get('/greet/{name}', [Guestbook::class, 'greet']);
Route::get('/books', [Guestbook::class, 'books']);
Route::get('/reviews', [Guestbook::class, 'reviews']);
Route::post('/thanks/{name}', [Guestbook::class, 'thank']);
Route::get('/exhaust', [Guestbook::class, 'exhaust']);
Route::get('/orders/{id}', [Orders::class, 'show']);
