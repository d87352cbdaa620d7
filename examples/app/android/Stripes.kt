package com.example.stripes

import java.nio.ByteBuffer

object Stripes {
    init {
        System.loadLibrary("app")
    }

    /** The chance that the stripes in the top left corner of a grey frame, such as a camera's Y plane, stand upright. */
    external fun upright(frame: ByteBuffer, rowBytes: Int): Float
}
