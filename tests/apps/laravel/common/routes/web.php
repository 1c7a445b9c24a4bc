<?php

use App\Http\{Account, Guestbook};
use Illuminate\Support\Facades\Route;

Route::middleware('web')->group(function () {
    Route::get('/lobby', [Guestbook::class, 'lobby']);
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
