<?php

use App\Http\{Account, Guestbook, Orders};
use Illuminate\Support\Facades\Route;

Route::middleware('api')->group(function () {
    Route::get('/api/greet/{name}', [Guestbook::class, 'greet']);
    Route::get('/api/books', [Guestbook::class, 'books']);
    Route::get('/api/exhaust', [Guestbook::class, 'exhaust']);
    Route::get('/api/orders/{id}', [Orders::class, 'show']);
});

Route::middleware('web')->group(function () {
    Route::get('/welcome', [Guestbook::class, 'welcome']);
    Route::get('/guestbook', [Guestbook::class, 'show'])->name('guestbook');
    Route::post('/guestbook', [Guestbook::class, 'sign']);
    Route::get('/login', [Account::class, 'token']);
    Route::post('/login', [Account::class, 'logIn']);

    Route::middleware('members')->group(function () {
        Route::get('/notes', [Account::class, 'notes']);
        Route::post('/notes', [Account::class, 'addNote']);
        Route::post('/upload', [Account::class, 'upload'])->middleware('audited');
        Route::get('/download', [Account::class, 'download']);
        Route::get('/stream', [Account::class, 'stream']);
    });
});
